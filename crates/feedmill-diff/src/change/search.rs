//! Finds records by a part of their key, title, barcode or part number.

use std::sync::LazyLock;

use feedmill_shape::fold;
use memchr::memmem::Finder;

use super::json::{RawFields, unquote};

/// The fields that are searched besides the key, by their folded names.
/// Stored trigram filters depend on them and on the folding, so raise `trigrams::VERSION` with either.
const FIELDS: [&str; 12] = [
    "title",
    "name",
    "productname",
    "producttitle",
    "gtin",
    "ean",
    "upc",
    "isbn",
    "barcode",
    "variantbarcode",
    "mpn",
    "sku",
];
/// The letters below this, which include the Greek and Cyrillic ones, are folded by a table.
const TABLED_LETTERS: u32 = 0x600;
/// How many of a record's fields have their names remembered by their position.
const REMEMBERED_FIELDS: usize = 256;

/// The bytes that each of those letters becomes, and how many they are.
static FOLDED: LazyLock<Vec<([u8; 4], usize)>> = LazyLock::new(|| {
    let pack = |letters: String| {
        (std::array::from_fn(|at| letters.as_bytes().get(at).copied().unwrap_or(0)), letters.len())
    };
    (0..TABLED_LETTERS).filter_map(char::from_u32).map(|letter| fold(&letter.to_string())).map(pack).collect()
});

pub struct Search {
    finder: Finder<'static>,
    /// Whether the text has letters or digits. Otherwise it is searched for as it is.
    is_folded: bool,
    fields: SearchedFields,
    folded: Vec<u8>,
}

impl Search {
    pub fn new(text: &str) -> Search {
        let mut folded = Vec::new();
        fold_text(text.as_bytes(), &mut folded);
        let is_folded = !folded.is_empty();
        let finder = Finder::new(if is_folded { &folded[..] } else { text.as_bytes() }).into_owned();
        Search { finder, is_folded, fields: SearchedFields::default(), folded }
    }

    /// What a folded field must contain to be found.
    pub fn folded_text(&self) -> &[u8] {
        if self.is_folded { self.finder.needle() } else { &[] }
    }

    pub fn finds(&mut self, key: &str, record: &[u8]) -> bool {
        self.finds_key(key) || self.finds_field(record)
    }

    fn finds_field(&mut self, record: &[u8]) -> bool {
        let Search { finder, is_folded, fields, folded } = self;
        let is_in = |text: &[u8]| text.len() >= finder.needle().len() && finder.find(text).is_some();
        let is_in_value = |json: &[u8]| match is_folded {
            true => is_in(fold_value(json, folded)),
            false => unquote(json).map_or_else(|| is_in(json), |text| is_in(text.as_bytes())),
        };
        fields.values(record).any(is_in_value)
    }

    pub fn finds_key(&mut self, key: &str) -> bool {
        if self.is_folded {
            fold_text(key.as_bytes(), &mut self.folded);
        }
        let key = if self.is_folded { &self.folded[..] } else { key.as_bytes() };
        key.len() >= self.finder.needle().len() && self.finder.find(key).is_some()
    }
}

/// Picks the searched fields out of records.
#[derive(Default)]
pub struct SearchedFields {
    /// The names that the last records had, each with whether it is searched. Most records have the same.
    names: Vec<(Vec<u8>, bool)>,
}

impl SearchedFields {
    /// Their values, as JSON.
    pub fn values<'a>(&mut self, record: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        // A product of several rows has its title in the first.
        let record = record.strip_prefix(br#"{"rows":["#).unwrap_or(record);
        let fields = RawFields::new(record).enumerate();
        fields.filter_map(|(position, (name, value))| self.is_searched(position, name).then_some(value))
    }

    fn is_searched(&mut self, position: usize, name: &[u8]) -> bool {
        if let Some((_, is_searched)) = self.names.get(position).filter(|(known, _)| known == name) {
            return *is_searched;
        }
        let is_searched = match self.names.iter().find(|(known, _)| known == name) {
            Some((_, is_searched)) => return *is_searched,
            None => is_searched(name),
        };
        if self.names.len() < REMEMBERED_FIELDS {
            self.names.push((name.to_vec(), is_searched));
        }
        is_searched
    }
}

/// Folds the text of a JSON value into `folded`, and returns that.
pub fn fold_value<'a>(json: &[u8], folded: &'a mut Vec<u8>) -> &'a [u8] {
    // Folding drops the quotes, so only an escape has to be undone first.
    match json.contains(&b'\\').then(|| unquote(json)).flatten() {
        Some(text) => fold_text(text.as_bytes(), folded),
        None => fold_text(json, folded),
    }
    folded
}

/// Whether changing these fields of a record can change what a search finds.
pub fn has_searched_field(fields: &[u8]) -> bool {
    RawFields::new(fields).any(|(name, _)| name == br#""rows""# || is_searched(name))
}

fn is_searched(name: &[u8]) -> bool {
    unquote(name).is_some_and(|name| FIELDS.contains(&fold(&name).as_str()))
}

/// The text without its letter case, accents, spaces and punctuation.
fn fold_text(mut text: &[u8], folded: &mut Vec<u8>) {
    let table = &**FOLDED;
    folded.clear();
    loop {
        let (letter, width) = match *text {
            [] => return,
            [byte @ ..0x80, ..] => (usize::from(byte), 1),
            [first @ 0xc0..0xe0, second, ..] => {
                (usize::from(first & 0x1f) << 6 | usize::from(second & 0x3f), 2)
            }
            [first, ..] => (usize::MAX, (first.leading_ones() as usize).min(text.len())),
        };
        match table.get(letter) {
            // Copying a fixed length and cutting the rest off is quicker than copying just what is needed.
            Some((bytes, length @ ..=4)) => {
                let end = folded.len() + length;
                folded.extend_from_slice(bytes);
                folded.truncate(end);
            }
            _ => folded.extend(fold(str::from_utf8(&text[..width]).unwrap_or_default()).bytes()),
        }
        text = &text[width..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_however_its_letters_are_written() {
        let record = r#"{"note":"a long note, which no search ever looks at, with a \" in its second half","Title":"Café\n\"Μπουφάν\" 15.6 茶碗 Việt 😀","ean":4006381333931}"#;
        for (text, is_found) in [
            ("CAFE μπουφαν", true),
            ("156茶碗viet", true),
            ("38133", true),
            ("a-1", true),
            ("😀", true),
            ("cafen", false),
            ("note", false),
        ] {
            assert_eq!(Search::new(text).finds("A1", record.as_bytes()), is_found, "{text}");
        }
    }
}
