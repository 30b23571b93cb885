//! What can be wrong with one record without failing the scan.

/// The numbers are stored in snapshots.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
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

const FLAWS: [(Flaw, &str, &str); 13] = [
    (Flaw::BareAmpersand, "bare_ampersand", "an & that starts no entity was kept as text"),
    (Flaw::BareBracket, "bare_bracket", "a < that starts no tag was kept as text"),
    (Flaw::HtmlEntity, "html_entity", "an entity that only HTML knows was decoded"),
    (Flaw::ControlCharacter, "control_character", "a control character that XML forbids was dropped"),
    (Flaw::ShortRow, "short_row", "the row has fewer cells than the header, and was padded"),
    (Flaw::LongRow, "long_row", "the row has more cells than the header, and was rejected"),
    (Flaw::StrayQuote, "stray_quote", "a quote inside a quoted cell was kept as text"),
    (Flaw::AmbiguousNumber, "ambiguous_number", "a value that is not plainly one number was left as typed"),
    (Flaw::PartialKey, "partial_key", "a part of the composite key is empty"),
    (Flaw::LooseJson, "loose_json", "a NaN, Infinity or trailing comma, which JSON forbids, was accepted"),
    (Flaw::UnclosedHtml, "unclosed_html", "a <br>, <hr> or <img> of HTML was closed"),
    (Flaw::TotalRow, "total_row", "the row sums up the others, and was rejected"),
    (Flaw::NoFields, "no_fields", "the record has none of the fields that `fields` names"),
];

/// A set of flaws.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flaws(pub u16);

impl Flaws {
    pub fn add(&mut self, flaw: Flaw) {
        self.0 |= 1 << flaw as u16;
    }

    pub fn has(self, flaw: Flaw) -> bool {
        self.0 & 1 << flaw as u16 != 0
    }

    /// Whether the record is left out.
    pub fn reject(self) -> bool {
        self.has(Flaw::LongRow) || self.has(Flaw::TotalRow)
    }

    /// The problem code and message of each.
    pub fn problems(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        FLAWS.into_iter().filter(move |(flaw, ..)| self.has(*flaw)).map(|(_, code, message)| (code, message))
    }
}
