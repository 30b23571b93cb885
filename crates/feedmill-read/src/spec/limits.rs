//! The limits on one record, and the errors for passing them.

use feedmill_model::{Code, Error, Settings, Size};

use crate::error::excerpt;

/// The deepest JSON that a record may become, unless `max_depth` is higher. With the levels of its message and
/// job around it, such a record stays under the 100 levels that Ruby parses.
const SAFE_DEPTH: usize = 64;

/// How many times `max_record_size` the records of one product may take. Each repeats the product's fields, so without
/// a limit the work would grow with the square of the product's size.
const EXPANSION_FACTOR: usize = 16;

/// The most bytes, levels of nesting and fields that one record may have.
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
    /// For JSON that Feedmill has written itself, within a feed's limits.
    pub const NONE: Limits = Limits { size: usize::MAX, depth: usize::MAX, fields: usize::MAX };

    pub fn new(settings: &Settings) -> Limits {
        let narrow = |limit: u64| usize::try_from(limit).unwrap_or(usize::MAX);
        Limits {
            size: narrow(settings.max_record_size()),
            depth: narrow(settings.max_depth()),
            fields: narrow(settings.max_fields()),
        }
    }

    /// Fails if a record's JSON is too large or too deep. It can be deeper than its source, since an XML element may become
    /// both a list and an object.
    #[inline]
    pub fn check_written(&self, depth: usize, bytes: usize) -> Result<(), Error> {
        if bytes > self.size {
            return Err(self.too_large_as_json());
        }
        if depth <= SAFE_DEPTH || self.depth > SAFE_DEPTH {
            return Ok(());
        }
        Err(Error::new(Code::TooDeep, format!("a record's JSON nests deeper than {SAFE_DEPTH} levels"))
            .hint(format!("raise `max_depth` above {SAFE_DEPTH} if the app can parse such JSON")))
    }

    /// The error for a record that outgrows the limit only once its field names and escapes are written.
    fn too_large_as_json(&self) -> Error {
        Error::new(Code::TooLarge, format!("a record is larger than {} as JSON", Size(self.size as u64)))
            .hint("drop long fields with `ignore`, or raise `max_record_size`")
    }

    /// The error for the rows of one key that together pass `max_record_size`.
    pub fn group_too_large(&self, key: &str) -> Error {
        group_error(key, &format!("are larger than {}", Size(self.size as u64)), "max_record_size")
    }

    /// The error for the rows of one key that together pass `max_fields`.
    pub fn group_too_wide(&self, key: &str) -> Error {
        group_error(key, &format!("have more than {} fields", self.fields), "max_fields")
    }

    /// The most bytes that the records of one product may have together.
    pub fn expanded_size(&self) -> usize {
        self.size.saturating_mul(EXPANSION_FACTOR)
    }

    /// What to do about a product that passes that limit.
    pub fn expansion_hint(&self) -> String {
        format!(
            "its records may take {} in all; check that `expand` names the variants, drop long fields with `ignore`, \
             or raise `max_record_size`",
            Size(self.expanded_size() as u64)
        )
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

fn group_error(key: &str, excess: &str, setting: &str) -> Error {
    Error::new(Code::TooLarge, format!("the rows with the key {:?} {excess}", excerpt(key)))
        .hint(format!("check that `key` tells the records apart, or raise `{setting}`"))
}
