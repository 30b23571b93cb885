//! Work that needs a core.

use feedmill_diff::Context;
use feedmill_model::Error;
use feedmill_spool::Part;

/// A comparison. It may be run again from its start, if it outgrows its memory or calls for more pages.
pub trait CompareJob: Send + Sync + 'static {
    /// What it finds.
    type Output: Send + 'static;

    /// Does the work on this thread, which may block.
    fn run(&self, cx: &Context, parts: Vec<Part>) -> Result<Self::Output, Error>;
}

/// The body of a job that is given one.
pub fn only_part(mut parts: Vec<Part>) -> Part {
    parts.pop().expect("the job is given a body")
}
