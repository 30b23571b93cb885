//! The read settings, checked and put in the form that the readers use.

use encoding_rs::Encoding;
use feedmill_model::{Code, Error, Names, Settings, Size};

use crate::Result;

/// Offsets within a record are 32 bits wide, and repairs may lengthen it.
const LARGEST_RECORD: u64 = 256 << 20;
/// Records are written recursively, on threads with ordinary stacks.
const DEEPEST: u64 = 1000;

/// Every mistake in the read settings.
pub fn check(settings: &Settings) -> Vec<Error> {
    let mut errors = Vec::new();
    errors.extend(encoding(settings).err());
    errors.extend(decimal(settings).err());
    match (delimiter(settings), quote(settings)) {
        (Ok(Some(delimiter)), Ok(Some(quote))) if delimiter == quote => {
            errors.push(Error::bad_setting(
                "delimiter",
                "it is also the quote",
                "use two different characters",
            ));
        }
        (delimiter, quote) => errors.extend([delimiter.err(), quote.err()].into_iter().flatten()),
    }
    let is_blank = |name: &String| name.trim().is_empty();
    let lacks_name = |names: &Names| names.0.is_empty() || names.0.iter().any(is_blank);
    let unnamed = [
        ("record", settings.record.as_ref().is_some_and(|path| path.trim_matches(['/', ' ']).is_empty())),
        ("key", settings.key.as_ref().is_some_and(lacks_name)),
        ("columns", settings.columns.as_ref().is_some_and(|names| names.0.is_empty())),
        ("fields", settings.fields.iter().flatten().any(|(name, from)| is_blank(name) || lacks_name(from))),
    ];
    for (name, _) in unnamed.into_iter().filter(|(_, is_wrong)| *is_wrong) {
        errors.push(Error::bad_setting(name, "a name is empty", "name a field, or leave the setting out"));
    }
    let limits = [
        ("max_decoded_size", settings.max_decoded_size(), u64::MAX),
        ("max_records", settings.max_records(), 1 << 30),
        ("max_record_size", settings.max_record_size(), LARGEST_RECORD),
        ("max_depth", settings.max_depth(), DEEPEST),
        ("max_fields", settings.max_fields(), u64::MAX),
    ];
    for (name, value, most) in limits {
        if value == 0 {
            errors.push(Error::bad_setting(name, "it is 0", "leave it out to get the default"));
        } else if value > most {
            errors.push(Error::bad_setting(name, &format!("it is above {most}"), "lower it"));
        }
    }
    errors
}

pub fn encoding(settings: &Settings) -> Result<Option<&'static Encoding>> {
    let Some(label) = &settings.encoding else { return Ok(None) };
    let hint = "use a label such as utf-8, utf-16le, windows-1253 or gb18030";
    encoding_named(label)
        .map(Some)
        .ok_or_else(|| Error::bad_setting("encoding", &format!("{label:?} is unknown"), hint))
}

/// Knows the spellings of Python and Windows as well as those of the web.
pub fn encoding_named(label: &str) -> Option<&'static Encoding> {
    let label = label.trim().to_ascii_lowercase();
    let spellings = [
        label.clone(),
        label.replace('_', "-").replace("-sig", ""),
        label.replace(['-', '_', ' '], "").replace("windows", "cp").replace("win", "cp"),
    ];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
}

pub fn delimiter(settings: &Settings) -> Result<Option<u8>> {
    match settings.delimiter.as_deref() {
        None => Ok(None),
        Some("tab" | "\\t") => Ok(Some(b'\t')),
        Some(text) => character("delimiter", text, "use a character such as \";\", or \"tab\"").map(Some),
    }
}

pub fn quote(settings: &Settings) -> Result<Option<u8>> {
    match settings.quote.as_deref() {
        None => Ok(Some(b'"')),
        Some("none") => Ok(None),
        Some(text) => character("quote", text, "use a character such as \"'\", or \"none\"").map(Some),
    }
}

fn character(name: &str, text: &str, hint: &str) -> Result<u8> {
    match text.as_bytes() {
        [byte] if !matches!(byte, b'\r' | b'\n') => Ok(*byte),
        _ => Err(Error::bad_setting(name, &format!("{text:?} is not one ASCII character"), hint)),
    }
}

pub fn decimal(settings: &Settings) -> Result<Option<char>> {
    match settings.decimal.as_deref() {
        None => Ok(None),
        Some(".") => Ok(Some('.')),
        Some(",") => Ok(Some(',')),
        Some(text) => Err(Error::bad_setting(
            "decimal",
            &format!("{text:?} is no decimal separator"),
            "use \".\" or \",\"",
        )),
    }
}

/// What one record may take.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Limits {
    pub size: usize,
    pub depth: usize,
    pub fields: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Limits::new(&Settings::default())
    }
}

impl Limits {
    pub fn new(settings: &Settings) -> Limits {
        let narrow = |limit: u64| usize::try_from(limit).unwrap_or(usize::MAX);
        Limits {
            size: narrow(settings.max_record_size()),
            depth: narrow(settings.max_depth()),
            fields: narrow(settings.max_fields()),
        }
    }

    pub fn too_large(&self) -> Error {
        Error::new(Code::TooLarge, format!("a record is larger than {}", Size(self.size as u64)))
            .hint("look for a quote or tag that is never closed, or raise `max_record_size`")
    }

    pub fn too_deep(&self) -> Error {
        Error::new(Code::TooDeep, format!("the feed nests deeper than {} levels", self.depth))
            .hint("raise `max_depth` if the feed is really meant to")
    }

    pub fn too_wide(&self) -> Error {
        Error::new(Code::TooLarge, format!("a record has more than {} fields", self.fields))
            .hint("check that `record` names one record and not the whole list, or raise `max_fields`")
    }
}
