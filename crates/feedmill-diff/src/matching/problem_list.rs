//! The long list of a feed's problems, which the app can pass on to the feed's publisher.

use std::collections::BTreeMap;

use feedmill_model::{MAX_LISTED_PROBLEMS, Problem};

/// Naming a problem's field takes parsing its record again. An expanded product is parsed once for each of its items,
/// so the work is bounded by this many bytes for each code.
const MAX_EXPLAINED_BYTES: usize = 64 << 20;

/// Once it is full, a rarer code takes room from the commonest, so that no kind of problem can hide another.
#[derive(Default)]
pub struct ProblemList {
    by_code: BTreeMap<String, OfCode>,
    /// How many have been added, which numbers them in the order of the feed.
    added: usize,
}

#[derive(Default)]
struct OfCode {
    problems: Vec<(usize, Problem)>,
    explained_bytes: usize,
}

impl ProblemList {
    pub fn has_room(&self, code: &str) -> bool {
        let length = |of_code: &OfCode| of_code.problems.len();
        self.added < MAX_LISTED_PROBLEMS
            || self.by_code.values().map(length).max() > Some(self.by_code.get(code).map_or(0, length) + 1)
    }

    /// Whether a problem of a record of this size is listed, and that record may still be parsed again.
    pub fn may_explain(&mut self, code: &str, bytes: usize) -> bool {
        self.has_room(code) && {
            let explained = &mut self.by_code.entry(code.to_owned()).or_default().explained_bytes;
            *explained = explained.saturating_add(bytes);
            *explained <= MAX_EXPLAINED_BYTES
        }
    }

    /// Adds a problem without its hint, which is advice for the operator.
    pub fn push(&mut self, problem: &Problem) {
        if !self.has_room(&problem.code) {
            return;
        }
        if self.added >= MAX_LISTED_PROBLEMS {
            let commonest = self.by_code.values_mut().max_by_key(|of_code| of_code.problems.len());
            commonest.and_then(|of_code| of_code.problems.pop());
        }
        let listed = (self.added, problem.clone().hint_if_any(None));
        self.by_code.entry(problem.code.clone()).or_default().problems.push(listed);
        self.added += 1;
    }

    pub fn finish(self) -> Vec<Problem> {
        let mut all = Vec::from_iter(self.by_code.into_values().flat_map(|of_code| of_code.problems));
        all.sort_unstable_by_key(|(number, _)| *number);
        all.into_iter().map(|(_, problem)| problem).collect()
    }
}
