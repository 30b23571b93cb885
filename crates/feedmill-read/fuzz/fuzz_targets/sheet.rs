//! Any content inside a spreadsheet's container gives records or a failure, and never a panic.
#![no_main]

#[allow(dead_code, reason = "only some of the tests' writers are needed")]
#[path = "../../tests/read/workbooks.rs"]
mod workbooks;

use std::io::{Cursor, Read};
use std::sync::LazyLock;

use serde_json::json;

static BOOK: LazyLock<workbooks::Book> =
    LazyLock::new(|| vec![("Sheet", workbooks::table("id;a\nA;1.5\nB;x"))]);

/// The files of a valid xlsx.
static XLSX: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let mut zip = zip::ZipArchive::new(Cursor::new(workbooks::xlsx(&BOOK))).unwrap();
    let count = zip.len();
    let file = |index| {
        let (mut file, mut content) = (zip.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut content).unwrap();
        (file.name().unwrap().into_owned(), content)
    };
    (0..count).map(file).filter(|(name, _)| !name.contains("theme")).collect()
});

static XLS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut stream = Vec::new();
    let mut file = cfb::CompoundFile::open(Cursor::new(workbooks::xls(&BOOK))).unwrap();
    file.open_stream("Workbook").unwrap().read_to_end(&mut stream).unwrap();
    stream
});

/// `valid` with `bytes` put in at `at`, in place of as many or of none.
fn spliced(valid: &[u8], at: usize, bytes: &[u8], replaces: bool) -> Vec<u8> {
    let at = at % (valid.len() + 1);
    [&valid[..at], bytes, valid.get(at + if replaces { bytes.len() } else { 0 }..).unwrap_or_default()]
        .concat()
}

libfuzzer_sys::fuzz_target!(|input: (u8, u16, bool, &[u8])| {
    let (kind, at, replaces, bytes) = input;
    let splice = |valid: &[u8]| spliced(valid, at.into(), bytes, replaces);
    let body = match kind % 8 {
        0 => splice(&workbooks::html(&BOOK)),
        1 => splice(&workbooks::excel_xml(&BOOK)),
        2 => {
            workbooks::ods_package(&format!("<table name='Sheet'>{}</table>", String::from_utf8_lossy(bytes)))
        }
        3 => workbooks::compound_file("Workbook", &splice(&XLS)),
        part => {
            let name =
                ["sheet1.xml", "sharedStrings.xml", "styles.xml", "workbook.xml"][usize::from(part - 4)];
            let content = |(own, valid): &(String, Vec<u8>)| {
                if own.ends_with(name) { splice(valid) } else { valid.clone() }
            };
            let contents: Vec<_> = XLSX.iter().map(content).collect();
            workbooks::zipped(&Vec::from_iter(
                XLSX.iter().zip(&contents).map(|((name, _), it)| (&**name, &**it)),
            ))
        }
    };
    let _ = feedmill_fuzz::read(&body, json!({"max_decoded_size": "1MiB"}));
});
