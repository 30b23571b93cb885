//! The least that a streaming reader does, on one thread: `bare-pass xml FILE` pulls every event from
//! quick-xml and prints the number of products, and `bare-pass gzip FILE` inflates and prints the size.

use std::error::Error;
use std::fs::File;
use std::io::{BufReader, Read};

use quick_xml::events::Event;

const BUFFER: usize = 256 << 10;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, kind, path] = &args[..] else { return Err("usage: bare-pass xml|gzip FILE".into()) };
    let file = BufReader::with_capacity(BUFFER, File::open(path)?);
    let mut buffer = vec![0; BUFFER];
    let mut count = 0;
    if kind == "gzip" {
        let mut inflated = flate2::bufread::MultiGzDecoder::new(file);
        while let length @ 1.. = inflated.read(&mut buffer)? {
            count += length;
        }
    } else {
        let mut reader = quick_xml::Reader::from_reader(file);
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer)? {
                Event::Eof => break,
                Event::Start(tag) if tag.as_bytes() == b"product" => count += 1,
                _ => {}
            }
        }
    }
    println!("{count}");
    Ok(())
}
