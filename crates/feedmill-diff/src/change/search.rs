//! Finds records by a part of their key, title, barcode or part number.

use std::sync::LazyLock;

use feedmill_shape::fold;
use memchr::memmem::Finder;

use super::json::{RawFields, unquote};

/// The fields that are searched besides the key, by their folded names.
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

static FOLDED: LazyLock<Vec<String>> =
    LazyLock::new(|| (0..TABLED_LETTERS).filter_map(char::from_u32).map(fold_letter).collect());

pub struct Search {
    finder: Finder<'static>,
    /// Whether the text has letters or digits. Otherwise it is searched for as it is.
    is_folded: bool,
    /// The names that the last records had, each with whether it is searched. Most records have the same.
    names: Vec<(Vec<u8>, bool)>,
    folded: Vec<u8>,
}

impl Search {
    pub fn new(text: &str) -> Search {
        let mut folded = Vec::new();
        fold_text(text, &mut folded);
        let is_folded = !folded.is_empty();
        let finder = Finder::new(if is_folded { &folded[..] } else { text.as_bytes() }).into_owned();
        Search { finder, is_folded, names: Vec::new(), folded }
    }

    pub fn finds(&mut self, key: &str, record: &[u8]) -> bool {
        // A product of several rows has its title in the first.
        let record = record.strip_prefix(br#"{"rows":["#).unwrap_or(record);
        self.is_in(key)
            || RawFields::new(record).enumerate().any(|(position, (name, value))| {
                self.is_searched(position, name)
                    && self.is_in(&unquote(value).unwrap_or_else(|| String::from_utf8_lossy(value)))
            })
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

    fn is_in(&mut self, text: &str) -> bool {
        if self.is_folded {
            fold_text(text, &mut self.folded);
        }
        self.finder.find(if self.is_folded { &self.folded[..] } else { text.as_bytes() }).is_some()
    }
}

/// Whether changing these fields of a record can change what a search finds.
pub fn has_searched_field(fields: &[u8]) -> bool {
    RawFields::new(fields).any(|(name, _)| name == br#""rows""# || is_searched(name))
}

fn is_searched(name: &[u8]) -> bool {
    unquote(name).is_some_and(|name| FIELDS.contains(&fold(&name).as_str()))
}

/// The text without its letter case, accents, spaces and punctuation.
fn fold_text(text: &str, folded: &mut Vec<u8>) {
    let table = &*FOLDED;
    folded.clear();
    for letter in text.chars() {
        match table.get(letter as usize) {
            _ if letter.is_ascii_alphanumeric() => folded.push(letter.to_ascii_lowercase() as u8),
            _ if letter.is_ascii() => {}
            Some(letters) => letters.bytes().for_each(|byte| folded.push(byte)),
            None => folded.extend(fold_letter(letter).bytes()),
        }
    }
}

fn fold_letter(letter: char) -> String {
    fold(letter.encode_utf8(&mut [0; 4]))
}
