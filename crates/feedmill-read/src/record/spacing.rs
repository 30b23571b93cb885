//! Where a chunk's records stand in the file, as far as runs need to know.

use std::hash::{Hash, Hasher};

use encoding_rs::Encoding;
use twox_hash::XxHash3_64;

use super::ParseOptions;
use crate::formats::splitter::{Gap, Splitter};

/// How the records of a list stand in the file.
pub struct Spacing {
    pub gap: Gap,
    pub splitter: Splitter,
    pub encoding: Option<&'static Encoding>,
    pub fingerprint: u64,
}

impl Spacing {
    pub fn new(
        gap: &Gap,
        splitter: &Splitter,
        encoding: Option<&'static Encoding>,
        options: &ParseOptions,
    ) -> Spacing {
        let mut hasher = XxHash3_64::with_seed(options.fingerprint());
        (&gap.with_next, &gap.record_start, splitter.header(), encoding.map(Encoding::name))
            .hash(&mut hasher);
        Spacing { gap: gap.clone(), splitter: splitter.clone(), encoding, fingerprint: hasher.finish() }
    }

    pub fn gap(&self) -> &[u8] {
        &self.gap.with_next[..self.gap.length]
    }
}

/// How a record stands to the one before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// It can be in no run.
    Alone,
    /// It can start a run.
    Start,
    /// It can also continue one.
    Follows,
}

/// Where a record was in the file, if its chunk no longer shows that.
#[derive(Clone, Copy)]
pub struct Place {
    pub link: Link,
    pub runs_before: u32,
    /// The hash of a group's key.
    pub group: Option<u64>,
}

/// The runs that were passed over among a chunk's records.
#[derive(Default)]
pub struct Passed {
    /// How many the earlier chunks had.
    pub earlier: u32,
    /// For each run, how many of the chunk's records come before it.
    pub positions: Vec<usize>,
    /// How many records those runs have.
    pub records: usize,
}

impl Passed {
    pub fn clear(&mut self) {
        self.earlier = 0;
        self.positions.clear();
        self.records = 0;
    }
}
