//! Counts a feed's records and problems, the same way whether a record was parsed or recognised.

use std::collections::BTreeMap;

use feedmill_model::{Code, Error, Identity, MAX_PROBLEMS, Problem, Problems, Stats};
use feedmill_read::{Chunk, ProblemKind, ProblemSet, StreamSummary, excerpt, key_hint};

use crate::Result;

/// Collects the statistics and the problems of one feed.
#[derive(Default)]
pub struct RecordCounter {
    pub stats: Stats,
    /// How many records the feed has, including those that are skipped.
    listed: u64,
    /// How many records have no key at all.
    keyless: u64,
    /// How many records lack all or part of their key.
    partial: u64,
    /// The line of the first record without a whole key, and a hint that names other possible keys.
    key_advice: Option<(u64, String)>,
    /// The count and the first few examples of each problem code.
    problems: BTreeMap<&'static str, (u64, Vec<Problem>)>,
}

impl RecordCounter {
    /// Counts a record and its problems. Returns false if it must be skipped, as it has no key or is rejected.
    #[inline]
    pub fn admit(&mut self, chunk: &Chunk, index: usize, key: &str, problems: ProblemSet) -> bool {
        self.listed += 1;
        if problems == ProblemSet::default() && !key.is_empty() {
            return true;
        }
        self.admit_with_problems(chunk, index, key, problems)
    }

    /// Counts a recognised record without problems. This saves fetching its key from memory.
    #[inline]
    pub fn admit_clean(&mut self) {
        self.listed += 1;
    }

    fn admit_with_problems(&mut self, chunk: &Chunk, index: usize, key: &str, problems: ProblemSet) -> bool {
        let line = || Some(chunk.line(index));
        for (code, message) in problems.describe() {
            self.note(code, message, 1, key, line);
        }
        if key.is_empty() || problems.has(ProblemKind::PartialKey) {
            self.key_advice.get_or_insert_with(|| (chunk.line(index), key_hint(chunk)));
            self.partial += 1;
        }
        self.stats.skipped += u64::from(key.is_empty() || problems.rejects_record());
        if key.is_empty() {
            self.keyless += 1;
            self.note("missing_key", "the record has no key, and was skipped", 1, key, line);
            return false;
        }
        !problems.rejects_record()
    }

    pub fn duplicate(&mut self, chunk: &Chunk, index: usize, key: &str) {
        self.stats.duplicates += 1;
        self.note("duplicate_key", "an earlier record has this key, and wins", 1, key, || {
            Some(chunk.line(index))
        });
    }

    fn note(
        &mut self,
        code: &'static str,
        message: &str,
        times: u64,
        key: &str,
        line: impl Fn() -> Option<u64>,
    ) {
        let (count, samples) = self.problems.entry(code).or_default();
        *count += times;
        if samples.len() < MAX_PROBLEMS {
            let key = (!key.is_empty()).then(|| shown_key(key));
            samples.push(Problem { code: code.to_owned(), message: message.to_owned(), line: line(), key });
        }
    }

    /// Fails if most records lack the key, or if none has all of its parts.
    pub fn check_key(&self, identity: &Identity) -> Result<()> {
        let Some((line, hint)) = &self.key_advice else { return Ok(()) };
        let key: Vec<_> = identity.key.iter().map(|name| format!("`{}`", excerpt(name))).collect();
        let message = if self.keyless * 2 > self.listed {
            format!("{} of {} records lack the key {}", self.keyless, self.listed, key.join(", "))
        } else if self.partial == self.listed {
            format!("no record has all of {}", key.join(", "))
        } else {
            return Ok(());
        };
        Err(Error::new(Code::KeyMissing, message.trim_end()).at(format!("line {line}")).hint(hint))
    }

    pub fn finish(mut self, summary: &StreamSummary) -> (Stats, Problems) {
        if summary.replaced > 0 {
            let message = "bytes that the encoding does not allow were replaced with U+FFFD";
            self.note("bad_bytes", message, summary.replaced, "", || None);
        }
        if summary.has_stray_output {
            self.note("stray_output", "text before or after the document was passed over", 1, "", || None);
        }
        let counts = self.problems.iter().map(|(code, (count, _))| ((*code).to_owned(), *count)).collect();
        // The samples take one example of each code in turn, so that a common problem cannot hide a rare
        // one.
        let turns = self.problems.into_values().flat_map(|(_, samples)| samples.into_iter().enumerate());
        let mut turns: Vec<_> = turns.collect();
        turns.sort_by_key(|(turn, _)| *turn);
        let mut samples: Vec<_> = turns.into_iter().take(MAX_PROBLEMS).map(|(_, problem)| problem).collect();
        samples.sort_by_key(|problem| problem.line);
        (self.stats, Problems { counts, samples })
    }
}

/// Shortens a key for use in a sample and replaces any NUL, because samples are stored with the feed.
pub fn shown_key(key: &str) -> String {
    key[..key.floor_char_boundary(512)].replace('\0', "\u{fffd}")
}
