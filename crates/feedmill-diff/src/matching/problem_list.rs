//! The long list of a feed's problems, which the app can pass on to the feed's publisher.

use feedmill_model::{MAX_LISTED_PROBLEMS, Problem};

/// Naming a problem's field takes parsing its record again. An expanded product is parsed once for each of its items,
/// so the work is bounded by this many bytes.
const MAX_EXPLAINED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct ProblemList {
    problems: Vec<Problem>,
    explained_bytes: usize,
}

impl ProblemList {
    pub fn has_room(&self) -> bool {
        self.problems.len() < MAX_LISTED_PROBLEMS
    }

    /// Whether a record of this size may still be parsed again.
    pub fn may_explain(&mut self, bytes: usize) -> bool {
        self.explained_bytes = self.explained_bytes.saturating_add(bytes);
        self.explained_bytes <= MAX_EXPLAINED_BYTES
    }

    /// Adds a problem without its hint, which is advice for the operator.
    pub fn push(&mut self, problem: &Problem) {
        if self.has_room() {
            self.problems.push(Problem { hint: None, ..problem.clone() });
        }
    }

    pub fn finish(self) -> Vec<Problem> {
        self.problems
    }
}
