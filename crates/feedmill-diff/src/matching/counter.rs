//! Counts a feed's records and problems, the same way whether a record was parsed or recognised.

use std::collections::BTreeMap;

use feedmill_model::{Code, Error, Identity, MAX_PROBLEMS, Problem, Problems, Stats};
use feedmill_read::{
    Chunk, Detail, KeyHints, Parser, ProblemKind, ProblemSet, StreamSummary, excerpt, key_hints,
};

use super::problem_list::ProblemList;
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
    /// How many records lack both their key and a required field, and whether any other that counts as absent has a key.
    unread: u64,
    has_dropped_key: bool,
    /// The line of the first record without a whole key, and hints that name other possible keys.
    key_advice: Option<(u64, KeyHints)>,
    /// The count and the first few examples of each problem code.
    problems: BTreeMap<String, (u64, Vec<Problem>)>,
    /// Whether any record was recognised by its raw bytes, and so was not parsed.
    pub has_recognised: bool,
    /// Every problem up to a limit, if that is wanted.
    pub list: Option<ProblemList>,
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

    /// Counts recognised records without problems. This saves fetching their keys from memory.
    #[inline]
    pub fn admit_clean(&mut self, records: u64) {
        self.listed += records;
    }

    fn admit_with_problems(&mut self, chunk: &Chunk, index: usize, key: &str, problems: ProblemSet) -> bool {
        let mut explained = None;
        for (kind, code, message) in problems.describe() {
            let title = self.listed_title(code, chunk, index);
            self.note(code, 1, |is_example| {
                let problem =
                    Problem { title: title.clone().flatten(), ..in_record(code, message, chunk, index, key) };
                if !is_example && title.is_none() {
                    return vec![problem];
                }
                let details =
                    explained.get_or_insert_with(|| Parser::explain(&chunk.options, &chunk.raw(index), key));
                let in_field = |detail: &Detail| Problem {
                    field: Some(detail.field.clone()),
                    value: detail.value.as_deref().map(shown_key),
                    source: detail.source.clone(),
                    ..problem.clone().hint_if_any(detail.hint.clone())
                };
                let in_fields: Vec<_> = details.iter().filter(|it| it.kind == kind).map(in_field).collect();
                if in_fields.is_empty() { vec![problem] } else { in_fields }
            });
        }
        if problems.drops_record() && !problems.rejects_record() {
            self.listed -= 1;
            self.stats.filtered += u64::from(problems.has(ProblemKind::Filtered));
            let is_heading = problems.has(ProblemKind::Heading);
            self.stats.rejected += u64::from(problems.has(ProblemKind::RequiredField) && !is_heading);
            self.stats.skipped += u64::from(is_heading);
            self.has_dropped_key |= !key.is_empty();
            if key.is_empty() && problems.has(ProblemKind::RequiredField) {
                self.key_advice.get_or_insert_with(|| (chunk.line(index), key_hints(chunk)));
                self.unread += 1;
            }
            return true;
        }
        if key.is_empty() || problems.has(ProblemKind::PartialKey) {
            self.key_advice.get_or_insert_with(|| (chunk.line(index), key_hints(chunk)));
            self.partial += 1;
        }
        self.stats.skipped += u64::from(key.is_empty() || problems.rejects_record());
        if key.is_empty() {
            self.keyless += 1;
            let hint = self.key_advice.as_ref().and_then(|(_, hints)| hints.better.clone());
            let message = "the record has no key, and was skipped";
            let title = self.listed_title("missing_key", chunk, index).flatten();
            self.note("missing_key", 1, |_| {
                [Problem { title, ..in_record("missing_key", message, chunk, index, key).hint_if_any(hint) }]
            });
            return false;
        }
        !problems.rejects_record()
    }

    pub fn duplicate(&mut self, chunk: &Chunk, index: usize, key: &str) {
        self.stats.duplicates += 1;
        let message = "another record has this key, and only one of them counts";
        let title = self.listed_title("duplicate_key", chunk, index).flatten();
        self.note("duplicate_key", 1, |_| {
            let problem = in_record("duplicate_key", message, chunk, index, key);
            [Problem { title, ..problem.hint_if_any(chunk.options.duplicate_hint()) }]
        });
    }

    /// The record's title, if it has one. It is `None` unless the list takes this problem in full.
    fn listed_title(&mut self, code: &str, chunk: &Chunk, index: usize) -> Option<Option<String>> {
        let is_listed = self.list.as_mut()?.may_explain(code, chunk.bytes(index).len());
        is_listed.then(|| Parser::title(&chunk.options, &chunk.raw(index)).as_deref().map(shown_key))
    }

    /// Counts a problem. `describe` gives it once for each field that has it, and is called only while there is room
    /// for that. It is told whether the result may become an example.
    fn note<P: IntoIterator<Item = Problem>>(
        &mut self,
        code: &str,
        times: u64,
        describe: impl FnOnce(bool) -> P,
    ) {
        let (count, samples) = match self.problems.get_mut(code) {
            Some(known) => known,
            None => self.problems.entry(code.to_owned()).or_default(),
        };
        *count += times;
        let is_example = samples.len() < MAX_PROBLEMS && *count <= times + MAX_EXAMINED;
        if !is_example && !self.list.as_ref().is_some_and(|list| list.has_room(code)) {
            return;
        }
        for problem in describe(is_example) {
            self.list.iter_mut().for_each(|list| list.push(&problem));
            let is_same_value =
                |other: &Problem| (&other.field, &other.value) == (&problem.field, &problem.value);
            let is_new = problem.value.is_none() || !samples.iter().any(is_same_value);
            if is_example && is_new && samples.len() < MAX_PROBLEMS {
                samples.push(Problem { title: None, source: None, ..problem });
            }
        }
    }

    /// Fails if most records lack the key, or if none has all of its parts.
    pub fn check_key(&self, identity: &Identity) -> Result<()> {
        let Some((line, hints)) = &self.key_advice else { return Ok(()) };
        let key: Vec<_> = identity.key.iter().map(|name| format!("`{}`", excerpt(name))).collect();
        // When no record has the key, that is the cause of whatever else they lack.
        let message = if self.unread > 0 && self.keyless == self.listed && !self.has_dropped_key {
            format!("all {} records lack the key {}", self.unread + self.keyless, key.join(", "))
        } else if self.keyless * 2 > self.listed {
            format!("{} of {} records lack the key {}", self.keyless, self.listed, key.join(", "))
        } else if self.partial > 0 && self.partial == self.listed {
            format!("no record has all of {}", key.join(", "))
        } else {
            return Ok(());
        };
        Err(Error::new(Code::KeyMissing, message.trim_end())
            .at(format!("line {line}"))
            .hint(hints.candidates.clone()))
    }

    pub fn finish(&mut self, summary: &StreamSummary) -> (Stats, Problems) {
        if summary.replaced > 0 {
            let message = "bytes that the encoding does not allow were replaced with U+FFFD";
            self.note("bad_bytes", summary.replaced, |_| [Problem::new("bad_bytes", message)]);
        }
        if summary.has_stray_output {
            let message = "text before or after the document was passed over";
            self.note("stray_output", 1, |_| [Problem::new("stray_output", message)]);
        }
        let unknown_fields = if self.has_recognised { &[][..] } else { &summary.unknown_fields };
        for problem in summary.problems.iter().chain(unknown_fields) {
            self.note(&problem.code, 1, |_| [problem.clone()]);
        }
        let counts = self.problems.iter().map(|(code, (count, _))| (code.clone(), *count)).collect();
        // The samples take one example of each code in turn, so that a common problem cannot hide a rare
        // one.
        let turns = std::mem::take(&mut self.problems)
            .into_values()
            .flat_map(|(_, samples)| samples.into_iter().enumerate());
        let mut turns: Vec<_> = turns.collect();
        turns.sort_by_key(|(turn, _)| *turn);
        let mut samples: Vec<_> = turns.into_iter().take(MAX_PROBLEMS).map(|(_, problem)| problem).collect();
        samples.sort_by_key(|problem| problem.line);
        (self.stats, Problems { counts, samples })
    }
}

fn in_record(code: &str, message: &str, chunk: &Chunk, index: usize, key: &str) -> Problem {
    let line = Some(chunk.line(index));
    let key = (!key.is_empty()).then(|| shown_key(key));
    Problem { line, part: chunk.part.as_deref().map(str::to_owned), key, ..Problem::new(code, message) }
}

/// Shortens a key for use in a sample and replaces any NUL, because samples are stored with the feed.
pub fn shown_key(key: &str) -> String {
    key[..key.floor_char_boundary(512)].replace('\0', "\u{fffd}")
}
