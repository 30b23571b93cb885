//! Counts a feed's records and problems, the same way whether a record was parsed or recognised.

use std::collections::BTreeMap;

use feedmill_model::{Code, Error, Identity, MAX_PROBLEMS, Problem, Problems, Stats};
use feedmill_read::{Chunk, Parser, ProblemKind, ProblemSet, StreamSummary, excerpt, key_hint};

use crate::Result;

/// How many problems of one code are looked at in search of examples with different values.
const MAX_EXAMINED: u64 = 500;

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
    problems: BTreeMap<String, (u64, Vec<Problem>)>,
    /// Whether any record was recognised by its raw bytes, and so was not parsed.
    pub has_recognised: bool,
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
        for (kind, code, message) in problems.describe() {
            self.note(code, 1, || {
                let details = Parser::explain(&chunk.options, chunk.raw(index), key);
                let (problem, detail) = (
                    in_record(code, message, chunk, index, key),
                    details.into_iter().find(|it| it.kind == kind),
                );
                let Some(detail) = detail else { return problem };
                Problem {
                    field: Some(detail.field),
                    value: detail.value.as_deref().map(shown_key),
                    hint: detail.hint,
                    ..problem
                }
            });
        }
        if problems.drops_record() && !problems.rejects_record() {
            self.listed -= 1;
            self.stats.filtered += u64::from(problems.has(ProblemKind::Filtered));
            self.stats.rejected += u64::from(problems.has(ProblemKind::RequiredField));
            return true;
        }
        if key.is_empty() || problems.has(ProblemKind::PartialKey) {
            self.key_advice.get_or_insert_with(|| (chunk.line(index), key_hint(chunk)));
            self.partial += 1;
        }
        self.stats.skipped += u64::from(key.is_empty() || problems.rejects_record());
        if key.is_empty() {
            self.keyless += 1;
            self.note("missing_key", 1, || {
                in_record("missing_key", "the record has no key, and was skipped", chunk, index, key)
            });
            return false;
        }
        !problems.rejects_record()
    }

    pub fn duplicate(&mut self, chunk: &Chunk, index: usize, key: &str) {
        self.stats.duplicates += 1;
        let message = "an earlier record has this key, and wins";
        self.note("duplicate_key", 1, || in_record("duplicate_key", message, chunk, index, key));
    }

    /// `example` is called only for the first few problems of each code.
    fn note(&mut self, code: &str, times: u64, example: impl FnOnce() -> Problem) {
        let (count, samples) = match self.problems.get_mut(code) {
            Some(known) => known,
            None => self.problems.entry(code.to_owned()).or_default(),
        };
        *count += times;
        if samples.len() < MAX_PROBLEMS && *count <= times + MAX_EXAMINED {
            let example = example();
            let is_same_value =
                |other: &Problem| (&other.field, &other.value) == (&example.field, &example.value);
            if example.value.is_none() || !samples.iter().any(is_same_value) {
                samples.push(example);
            }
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
            self.note("bad_bytes", summary.replaced, || Problem::new("bad_bytes", message));
        }
        if summary.has_stray_output {
            let message = "text before or after the document was passed over";
            self.note("stray_output", 1, || Problem::new("stray_output", message));
        }
        let unknown_fields = if self.has_recognised { &[][..] } else { &summary.unknown_fields };
        for problem in summary.problems.iter().chain(unknown_fields) {
            self.note(&problem.code, 1, || problem.clone());
        }
        let counts = self.problems.iter().map(|(code, (count, _))| (code.clone(), *count)).collect();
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

fn in_record(code: &str, message: &str, chunk: &Chunk, index: usize, key: &str) -> Problem {
    let (line, key) = (Some(chunk.line(index)), (!key.is_empty()).then(|| shown_key(key)));
    Problem { line, part: chunk.part.as_deref().map(str::to_owned), key, ..Problem::new(code, message) }
}

/// Shortens a key for use in a sample and replaces any NUL, because samples are stored with the feed.
pub fn shown_key(key: &str) -> String {
    key[..key.floor_char_boundary(512)].replace('\0', "\u{fffd}")
}
