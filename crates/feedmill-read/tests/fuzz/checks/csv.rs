//! Standard CSV reads as the csv crate reads it, and what Feedmill forgives changes no record.

use feedmill_read::{ProblemKind, ProblemSet};
use serde_json::{Map, Value, json};

use super::read::{read, tidy};

const NAMES: [&str; 3] = ["id", "a", "b"];
/// The lines that are passed over wherever they stand.
const FILLER: [&str; 9] = ["", ",,", "# note", "```", "<!-- a, b -->", "<br />", "id,a,b", "\0", "\x1a"];

pub fn check(rows: &str) {
    check_as_rows(rows);
    check_as_cells(rows);
}

/// A header, and enough plain rows that detection sees no others.
fn start() -> String {
    format!("id,a,b\n{}", "0,0,0\n".repeat(50))
}

/// The records after those of the `start`. It is `None` if the body is refused.
fn ours(rows: &str) -> Option<Vec<(Value, ProblemSet)>> {
    let settings = json!({"key": "id", "delimiter": ",", "skip_rows": 0, "encoding": "utf-8"});
    let mut records = read((start() + rows).as_bytes(), settings).ok()?;
    assert!(records.drain(..50).all(|(record, _)| record == json!({"id": "0", "a": "0", "b": "0"})));
    Some(records)
}

fn record<'a>(cells: impl IntoIterator<Item = &'a str>) -> Value {
    let fields = NAMES.iter().zip(cells).filter_map(|(name, cell)| Some((name.to_string(), tidy(cell)?)));
    fields.collect::<Map<_, _>>().into()
}

fn quoted(cell: &str) -> String {
    format!("\"{}\"", cell.replace('"', "\"\""))
}

/// Any text may be refused or repaired, unless it is standard CSV with three cells to a row.
fn check_as_rows(text: &str) {
    let found = ours(&format!("{text}\n"));
    let mut plain = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows: Vec<_> = plain.records().map(Result::unwrap).collect();
    let spelt =
        |cell: &str| if cell.contains([',', '"', '\r', '\n']) { quoted(cell) } else { cell.to_owned() };
    let lines: Vec<_> = rows.iter().map(|row| row.iter().map(spelt).collect::<Vec<_>>().join(",")).collect();
    // Only a row that starts with a digit is sure to be neither a header, a comment nor a script's message.
    let is_data =
        |row: &csv::StringRecord| row.len() == 3 && row[0].starts_with(|c: char| c.is_ascii_digit());
    if lines.join("\n") == text && rows.iter().all(is_data) {
        let found = found.expect("standard CSV is read").into_iter().map(|(record, _)| record);
        assert_eq!(found.collect::<Vec<_>>(), rows.iter().map(record).collect::<Vec<_>>());
    }
}

/// Any text survives as the content of quoted cells, with or without padding around them and filler between rows.
fn check_as_cells(text: &str) {
    let pieces: Vec<_> = text.split('|').collect();
    for (padding, has_filler) in [("", false), ("", true), (" ", false), ("\t", true)] {
        let mut rows = String::new();
        let mut expected = Vec::new();
        for (number, cells) in pieces.chunks(2).enumerate() {
            let id = number.to_string();
            let cells = [id.as_str(), cells[0], cells.get(1).copied().unwrap_or_default()];
            if has_filler {
                rows += &format!("{}\n", FILLER[(text.len() + number) % FILLER.len()]);
            }
            rows += &format!("{id},{padding}{},{padding}{}\n", quoted(cells[1]), quoted(cells[2]));
            expected.push(record(cells));
        }
        let (records, problems): (Vec<_>, Vec<_>) =
            ours(&rows).expect("quoted cells are read").into_iter().unzip();
        assert_eq!(records, expected, "{rows:?}");
        assert!(!problems.iter().any(|it| it.has(ProblemKind::StrayQuote) || it.has(ProblemKind::LongRow)));
    }
}
