//! Any content inside a spreadsheet's container gives records or a failure, and never a panic. An undamaged
//! one gives its records.

#[allow(dead_code, reason = "only some of the tests' writers are needed")]
#[path = "../../read/workbooks.rs"]
mod workbooks;

use std::io::{Cursor, Read};
use std::sync::LazyLock;

use serde_json::json;

use super::read::read;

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

pub fn check((kind, at, replaces, bytes): (u8, u16, bool, &[u8])) {
    let settings = json!({"format": "sheet", "max_decoded_size": "1MiB"});
    let whole = read(&workbook(kind, at, replaces, b""), settings.clone()).expect("a whole workbook is read");
    let records: Vec<_> = whole.into_iter().map(|(record, _)| record).collect();
    assert_eq!(records, [json!({"id": "A", "a": "1.5"}), json!({"id": "B", "a": "x"})]);
    let _ = read(&workbook(kind, at, replaces, bytes), settings);
}

/// The `BOOK` in one of the formats, with `bytes` put into one of its parts.
fn workbook(kind: u8, at: u16, replaces: bool, bytes: &[u8]) -> Vec<u8> {
    let splice = |valid: &[u8]| spliced(valid, at.into(), bytes, replaces);
    match kind % 8 {
        0 => splice(&workbooks::html(&BOOK)),
        1 => splice(&workbooks::excel_xml(&BOOK)),
        2 if bytes.is_empty() => workbooks::ods(&BOOK),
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
    }
}
