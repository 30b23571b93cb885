//! What can be wrong with one record without failing the scan.

use feedmill_model::Hint;

/// Something in a record that was repaired, or that makes the record be skipped.
///
/// The numbers are stored in snapshots, so they must never change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProblemKind {
    /// An `&` that starts no entity was kept as text.
    BareAmpersand = 0,
    /// A `<` that starts no tag was kept as text.
    BareBracket = 1,
    /// An entity that only HTML defines was decoded.
    HtmlEntity = 2,
    /// A control character that XML forbids was dropped.
    ControlCharacter = 3,
    /// The row has fewer cells than the header.
    ShortRow = 4,
    /// The row has more cells than the header, so it is rejected.
    LongRow = 5,
    /// A quote inside a quoted cell was kept as text.
    StrayQuote = 6,
    /// A value that should be a number is not clearly one.
    AmbiguousNumber = 7,
    /// One part of a composite key is empty.
    PartialKey = 8,
    /// The JSON has a NaN, an Infinity or a trailing comma.
    LooseJson = 9,
    /// An HTML `<br>`, `<hr>` or `<img>` was never closed.
    UnclosedHtml = 10,
    /// The row holds the sums of the other rows, so it is rejected.
    TotalRow = 11,
    /// The record has none of the fields that `fields` names.
    NoFields = 12,
    /// The key has a NUL or is too long for a database, so the record is rejected.
    BadKey = 13,
    /// A number was wanted, and the value is not one.
    NotANumber = 14,
    /// The row has nothing but its key, as a heading between the products would.
    KeyOnly = 15,
    /// The product shape does not know an availability, a condition or a currency.
    UnknownValue = 16,
    /// The record lacks a `required` field, so it counts as absent.
    RequiredField = 17,
    /// The record fails `where`, so it counts as absent. That is not reported as a problem.
    Filtered = 18,
    /// The entry was withdrawn, and is remembered only so that its return is known as one.
    Withdrawn = 19,
    /// The records that the product expands to are too large in all, so it is rejected.
    ProductTooLarge = 20,
    /// The record counts as absent for having only its key. A stored record may have `KeyOnly` without this.
    Heading = 21,
    /// The record lacks a `required` field, which a supplement or an override may still give it.
    RequiredOfMerge = 22,
    /// A barcode has a wrong length or check digit.
    BadGtin = 24,
    /// A product's second price is in another currency than its first.
    OtherCurrency = 25,
}

const DESCRIPTIONS: [(ProblemKind, &str, &str); 22] = [
    (ProblemKind::BadGtin, "bad_gtin", "the barcode has a wrong length or check digit, and was left out"),
    (
        ProblemKind::OtherCurrency,
        "other_currency",
        "the amount is in another currency than the price, and was left out",
    ),
    (ProblemKind::BareAmpersand, "bare_ampersand", "an & that starts no entity was kept as text"),
    (ProblemKind::BareBracket, "bare_bracket", "a < that starts no tag was kept as text"),
    (ProblemKind::HtmlEntity, "html_entity", "an entity that only HTML knows was decoded"),
    (ProblemKind::ControlCharacter, "control_character", "a forbidden control character was dropped"),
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
    (ProblemKind::BadKey, "bad_key", "the key has a NUL or is over 2,048 bytes, and the record was skipped"),
    (ProblemKind::NotANumber, "not_a_number", "a number was wanted, and the value is not one"),
    (
        ProblemKind::KeyOnly,
        "key_only",
        "the row has nothing but its key, as a heading would, and was skipped",
    ),
    (
        ProblemKind::UnknownValue,
        "unknown_value",
        "the product shape does not know the value, and left it out",
    ),
    (ProblemKind::RequiredField, "required_field", "the record lacks a required field, and counts as absent"),
    (
        ProblemKind::RequiredOfMerge,
        "required_field",
        "the record lacks a required field, and counts as absent unless a supplement or an override has it",
    ),
    (
        ProblemKind::ProductTooLarge,
        "product_too_large",
        "the product expands to too much in all, and was skipped",
    ),
];

/// The kinds of problem that one record has, as one bit for each [`ProblemKind`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ProblemSet(pub u32);

impl ProblemSet {
    /// Adds a kind to the set.
    pub fn add(&mut self, kind: ProblemKind) {
        self.0 |= 1 << kind as u32;
    }

    /// Whether the set contains a kind.
    #[inline]
    pub fn has(self, kind: ProblemKind) -> bool {
        self.0 & 1 << kind as u32 != 0
    }

    /// Whether the record is skipped because of these problems. Its key then keeps its previous state.
    #[inline]
    pub fn rejects_record(self) -> bool {
        self.has(ProblemKind::LongRow)
            || self.has(ProblemKind::TotalRow)
            || self.has(ProblemKind::BadKey)
            || self.has(ProblemKind::ProductTooLarge)
    }

    /// Whether all the records of the record's product keep their previous state, since it may have further ones.
    pub fn rejects_product(self) -> bool {
        self.has(ProblemKind::LongRow) || self.has(ProblemKind::ProductTooLarge)
    }

    /// Whether the record counts as absent, as `where` or `required` can make it.
    #[inline]
    pub fn drops_record(self) -> bool {
        self.has(ProblemKind::Filtered)
            || self.has(ProblemKind::RequiredField)
            || self.has(ProblemKind::Withdrawn)
            || self.has(ProblemKind::Heading)
    }

    /// Whether the record is dropped only because it could not be read, so that its product may well exist.
    #[inline]
    pub fn is_doubtful(self) -> bool {
        let is_unreadable = self.has(ProblemKind::AmbiguousNumber) || self.has(ProblemKind::NotANumber);
        self.has(ProblemKind::Heading) || self.has(ProblemKind::RequiredField) && is_unreadable
    }

    /// The set for a record whose deferred tests have failed.
    #[must_use]
    pub fn dropped_after_all(mut self) -> ProblemSet {
        let lacks_field = self.has(ProblemKind::RequiredOfMerge);
        self.0 &= !(1 << ProblemKind::RequiredOfMerge as u32);
        self.add(if lacks_field { ProblemKind::RequiredField } else { ProblemKind::Filtered });
        self
    }

    /// The set without the reasons for counting as absent.
    #[must_use]
    pub fn without_drop(self) -> ProblemSet {
        ProblemSet(self.0 & !(1 << ProblemKind::Filtered as u32 | 1 << ProblemKind::RequiredField as u32))
    }

    /// Each kind in the set, with its code and its message.
    pub fn describe(self) -> impl Iterator<Item = (ProblemKind, &'static str, &'static str)> {
        DESCRIPTIONS.into_iter().filter(move |(kind, ..)| self.has(*kind))
    }
}

/// The field behind one of a record's problems.
#[derive(Clone, Debug)]
pub struct Detail {
    /// The problem.
    pub kind: ProblemKind,
    /// The field's name.
    pub field: String,
    /// The start of its value, if it has one.
    pub value: Option<String>,
    /// What to set in order to mend it.
    pub hint: Option<Hint>,
    /// The feed's own field that it comes from, if that has another name.
    pub source: Option<String>,
}

/// Collects a record's problems. Their details are wanted only for the few records that are shown as examples.
pub struct ProblemLog<'a> {
    /// The kinds of problem.
    pub set: &'a mut ProblemSet,
    /// The first detail of each kind in each field, if they are wanted.
    pub details: Option<&'a mut Vec<Detail>>,
}

impl ProblemLog<'_> {
    /// Notes a problem in a field. `hint` is called only if details are wanted.
    pub fn add(
        &mut self,
        kind: ProblemKind,
        field: &str,
        value: Option<&str>,
        hint: impl FnOnce() -> Option<Hint>,
    ) {
        let is_same = |detail: &Detail| detail.kind == kind && detail.field == field;
        if let Some(details) = self.details.as_mut().filter(|details| !details.iter().any(is_same)) {
            let value = value.map(|value| feedmill_model::clip(value, 60));
            details.push(Detail { kind, field: field.to_owned(), value, hint: hint(), source: None });
        }
        self.set.add(kind);
    }
}
