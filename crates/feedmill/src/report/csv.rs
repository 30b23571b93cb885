//! A feed's problems as a CSV file that is safe to open in a spreadsheet.

use feedmill_engine::query::ProblemReport;
use feedmill_model::{Problem, printable};

/// Without a byte order mark, Excel does not read the file as UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// What starts a formula, also in its full-width form.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// What a spreadsheet that expects another separator than the comma would split a cell at.
const OTHER_SEPARATOR: char = ';';

pub fn write(report: &ProblemReport) -> Vec<u8> {
    let mut builder = csv::WriterBuilder::new();
    builder.terminator(csv::Terminator::CRLF);
    let mut writer = builder.from_writer(Vec::from(BYTE_ORDER_MARK));
    let header = ["line", "part", "key", "code", "field", "value", "message"].map(String::from);
    let row = |Problem { line, part, key, code, field, value, message, .. }: &Problem| {
        let [part, key, field, value] =
            [part, key, field, value].map(|text| cell(text.as_deref().unwrap_or_default()));
        [
            line.map(|line| line.to_string()).unwrap_or_default(),
            part,
            key,
            cell(code),
            field,
            value,
            cell(message),
        ]
    };
    let unlisted = report.unlisted().into_iter();
    let unlisted = unlisted
        .map(|(code, count)| row(&Problem::new(code, format!("{count} more of these are not listed"))));
    for row in [header].into_iter().chain(report.problems.iter().map(row)).chain(unlisted) {
        writer.write_record(row).expect("writing to memory cannot fail");
    }
    writer.into_inner().expect("writing to memory cannot fail")
}

/// Puts an apostrophe before whatever a spreadsheet could take for a formula.
fn cell(text: &str) -> String {
    let as_text = |piece: &str| match piece.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS) {
        true => format!("'{piece}"),
        false => piece.to_owned(),
    };
    printable(text).split_inclusive(OTHER_SEPARATOR).map(as_text).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_starts_a_formula_whatever_the_separator() {
        for (text, expected) in
            [("=1+1", "'=1+1"), (" @SUM(A1)", "' @SUM(A1)"), ("a;-2", "a;'-2"), ("a-b", "a-b")]
        {
            assert_eq!(super::cell(text), expected);
        }
        assert!(!super::cell("\t=1\r\n=2").contains(['\t', '\r', '\n']));
    }
}
