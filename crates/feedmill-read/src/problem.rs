//! What can be wrong with one record without failing the scan.

/// The numbers are stored in snapshots.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProblemKind {
    BareAmpersand = 0,
    BareBracket = 1,
    HtmlEntity = 2,
    ControlCharacter = 3,
    ShortRow = 4,
    LongRow = 5,
    StrayQuote = 6,
    AmbiguousNumber = 7,
    PartialKey = 8,
    LooseJson = 9,
    UnclosedHtml = 10,
    TotalRow = 11,
    NoFields = 12,
}

const DESCRIPTIONS: [(ProblemKind, &str, &str); 13] = [
    (ProblemKind::BareAmpersand, "bare_ampersand", "an & that starts no entity was kept as text"),
    (ProblemKind::BareBracket, "bare_bracket", "a < that starts no tag was kept as text"),
    (ProblemKind::HtmlEntity, "html_entity", "an entity that only HTML knows was decoded"),
    (ProblemKind::ControlCharacter, "control_character", "a control character that XML forbids was dropped"),
    (ProblemKind::ShortRow, "short_row", "the row has fewer cells than the header, and was padded"),
    (ProblemKind::LongRow, "long_row", "the row has more cells than the header, and was rejected"),
    (ProblemKind::StrayQuote, "stray_quote", "a quote inside a quoted cell was kept as text"),
    (
        ProblemKind::AmbiguousNumber,
        "ambiguous_number",
        "a value that is not plainly one number was left as typed",
    ),
    (ProblemKind::PartialKey, "partial_key", "a part of the composite key is empty"),
    (
        ProblemKind::LooseJson,
        "loose_json",
        "a NaN, Infinity or trailing comma, which JSON forbids, was accepted",
    ),
    (ProblemKind::UnclosedHtml, "unclosed_html", "a <br>, <hr> or <img> of HTML was closed"),
    (ProblemKind::TotalRow, "total_row", "the row sums up the others, and was rejected"),
    (ProblemKind::NoFields, "no_fields", "the record has none of the fields that `fields` names"),
];

/// A set of problems.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ProblemSet(pub u16);

impl ProblemSet {
    pub fn add(&mut self, kind: ProblemKind) {
        self.0 |= 1 << kind as u16;
    }

    pub fn has(self, kind: ProblemKind) -> bool {
        self.0 & 1 << kind as u16 != 0
    }

    /// Whether the record is left out.
    pub fn rejects_record(self) -> bool {
        self.has(ProblemKind::LongRow) || self.has(ProblemKind::TotalRow)
    }

    /// The problem code and message of each.
    pub fn describe(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        DESCRIPTIONS
            .into_iter()
            .filter(move |(kind, ..)| self.has(*kind))
            .map(|(_, code, message)| (code, message))
    }
}
