//! Rows that needed no repair are those that the csv crate reads.
#![no_main]

use feedmill_fuzz::{read, tidy};
use feedmill_read::ProblemKind;
use serde_json::{Map, json};

const NAMES: [&str; 3] = ["id", "a", "b"];

libfuzzer_sys::fuzz_target!(|rows: &str| {
    let body = format!("id,a,b\n{}", "0,0,0\n".repeat(50)) + rows;
    let settings = json!({"key": "id", "delimiter": ",", "skip_rows": 0, "encoding": "utf-8"});
    let Ok(ours) = read(body.as_bytes(), settings) else { return };
    // Feedmill passes over padding before a quote, comments, blank rows and repeated headers.
    let is_forgiven = [" \"", "\t\"", "# ", "```", "<!--", "<br />", "id,a,b", "\0", "\x1a", "\"\"\""]
        .iter()
        .any(|text| rows.contains(text));
    if is_forgiven
        || ours.iter().any(|(_, problems)| problems.has(ProblemKind::StrayQuote) || problems.rejects_record())
    {
        return;
    }
    let mut plain = csv::ReaderBuilder::new().flexible(true).from_reader(body.as_bytes());
    let record = |row: csv::StringRecord| {
        NAMES
            .iter()
            .zip(&row)
            .filter_map(|(name, cell)| Some((name.to_string(), tidy(cell)?)))
            .collect::<Map<_, _>>()
    };
    let has_text = |record: &Map<_, _>| {
        record
            .values()
            .any(|cell: &serde_json::Value| cell.as_str().unwrap().contains(|c| !"\", \t".contains(c)))
    };
    let plain: Vec<_> = plain.records().map(|row| record(row.unwrap())).filter(has_text).collect();
    let ours: Vec<_> =
        ours.iter().map(|(record, _)| record.as_object().unwrap().clone()).filter(has_text).collect();
    assert_eq!(ours, plain);
});
