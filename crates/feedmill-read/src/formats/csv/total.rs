//! Recognises the row of totals that a spreadsheet has below its records.

use feedmill_shape::eq_ignore_case;

const WORDS: [&str; 14] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "totale",
    "totaal",
    "summe",
    "gesamt",
    "gesamtsumme",
    "razem",
    "celkem",
    "toplam",
    "итого",
    "σύνολο",
];

/// A quick test that every total row passes, and nearly no other.
#[inline]
pub fn may_be_total(row: &[u8], delimiter: u8) -> bool {
    let first = &row[..row.iter().take(32).position(|byte| *byte == delimiter).unwrap_or(0)];
    first.len() >= 5
        && !first.iter().any(u8::is_ascii_digit)
        && str::from_utf8(first).is_ok_and(is_total_word)
}

fn is_total_word(cell: &str) -> bool {
    let word = cell.trim_matches([' ', '"', '\'', ':']);
    WORDS.iter().any(|known| known.len() == word.len() && eq_ignore_case(known, word))
}

/// Whether the cells after the first are all numbers or empty, with at least one of each. A real record
/// would have some text, such as a name.
pub fn has_only_sums<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let mut has_sum = false;
    let mut has_gap = false;
    for cell in cells.skip(1).map(str::trim) {
        // A sum may have up to three letters, for a currency or a unit.
        let is_sum =
            cell.contains(|c: char| c.is_ascii_digit()) && cell.matches(char::is_alphabetic).count() <= 3;
        if !is_sum && !cell.is_empty() {
            return false;
        }
        has_sum = has_sum || is_sum;
        has_gap = has_gap || !is_sum;
    }
    has_sum && has_gap
}
