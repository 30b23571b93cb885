//! The least that a streaming reader does, on one thread and with a fast crate for each format.
//! `bare-pass KIND FILE` prints how many records it has passed, or for `gzip` the inflated size.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use quick_xml::events::Event;
use serde::de::IgnoredAny;
use sirocco::{Format, inflate};

const BUFFER: usize = 256 << 10;
const USAGE: &str = "usage: bare-pass xml|xml.gz|csv|json|xlsx|gzip FILE";

type Count = Result<usize, Box<dyn Error>>;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, kind, path] = &args[..] else { return Err(USAGE.into()) };
    let file = buffered(File::open(path)?);
    let count = match kind.as_str() {
        "gzip" => bytes(inflate::Reader::new(Format::Gzip, file))?,
        "xml" => elements(file, b"product")?,
        "xml.gz" => elements(buffered(inflate::Reader::new(Format::Gzip, file)), b"product")?,
        "csv" => rows(file)?,
        // serde_json is several times as fast on a slice as on a reader.
        "json" => serde_json::from_slice::<Vec<IgnoredAny>>(&std::fs::read(path)?)?.len(),
        "xlsx" => {
            let mut workbook = zip::ZipArchive::new(file)?;
            elements(buffered(workbook.by_name("xl/sharedStrings.xml")?), b"si")?;
            elements(buffered(workbook.by_name("xl/worksheets/sheet1.xml")?), b"row")? - 1
        }
        _ => return Err(USAGE.into()),
    };
    println!("{count}");
    Ok(())
}

fn buffered<R: Read>(input: R) -> BufReader<R> {
    BufReader::with_capacity(BUFFER, input)
}

fn bytes(mut input: impl Read) -> Count {
    let (mut buffer, mut count) = (vec![0; BUFFER], 0);
    while let length @ 1.. = input.read(&mut buffer)? {
        count += length;
    }
    Ok(count)
}

fn elements(input: impl BufRead, name: &[u8]) -> Count {
    let mut reader = quick_xml::Reader::from_reader(input);
    let (mut buffer, mut count) = (Vec::new(), 0);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Eof => return Ok(count),
            Event::Start(tag) if tag.name().as_ref().as_bytes() == name => count += 1,
            _ => {}
        }
    }
}

fn rows(input: impl Read) -> Count {
    let mut reader = csv::Reader::from_reader(input);
    let (mut row, mut count) = (csv::ByteRecord::new(), 0);
    while reader.read_byte_record(&mut row)? {
        count += 1;
    }
    Ok(count)
}
