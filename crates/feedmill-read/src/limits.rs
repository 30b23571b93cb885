//! The limits on one record, and the errors for passing them.

use feedmill_model::{Code, Error, Settings, Size};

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
