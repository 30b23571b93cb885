//! Compares a feed with its snapshot, and stores the next snapshot.

mod absent;
mod backlog;
mod emit;
mod ending;
mod footprint;
mod held;
mod lookup;
mod pass;
mod pending;
mod records;
mod run_use;
mod sift;
mod update;
mod wholeness;

use feedmill_model::{Code, Error, Mode};
use feedmill_read::ReadSpec;
use feedmill_spool::Part;

pub use self::emit::Emitter;
use self::ending::Ended;
pub use self::pass::{Guarding, Previous};
pub(crate) use self::pass::{Pass, open};
pub use self::records::{Applying, apply_records};
use self::run_use::Method;
use crate::holds::{Doubts, Expected};
use crate::{Blocks, ChangeBuffer, Context, Report, Result};

/// A pass is repeated when an assumption in [`Expected`] proves wrong. Each is corrected once, the findings twice.
/// Sifting may come before those.
const MAX_PASSES: usize = 7;

/// Compares `part` with the feed's snapshot, writes the changes, and writes the next snapshot to `blocks`.
///
/// `previous` is `None` for a first scan. `unconditional` says that the body was downloaded without
/// validators, and only such a scan can release held removals.
pub fn scan(
    cx: &Context,
    read: &ReadSpec,
    part: Part,
    previous: Option<Previous>,
    unconditional: bool,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeBuffer,
) -> Result<Report> {
    run(Pass::of_scan(cx, read, previous, unconditional), part, Doubts::default(), blocks, changes)
}

/// Compares `part` with a snapshot as `diff` does: whatever the feed's mode, a key that it lacks is removed.
pub(crate) fn compare_whole(
    cx: &Context,
    read: &ReadSpec,
    part: Part,
    previous: Option<Previous>,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeBuffer,
) -> Result<Report> {
    let pass = Pass {
        cx,
        read,
        previous,
        unconditional: true,
        is_baseline: previous.is_none(),
        mode: Some(Mode::Full),
    };
    run(pass, part, Doubts::default(), blocks, changes)
}

pub(crate) fn run(
    pass: Pass,
    part: Part,
    doubts: Doubts,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeBuffer,
) -> Result<Report> {
    // A feed whose scans are held is most likely still wrong.
    let hold = pass.previous.and_then(|previous| previous.guards?.hold);
    let mut expected = Expected {
        findings: hold.map(|hold| hold.plain_findings()).unwrap_or_default(),
        doubts,
        ..Expected::default()
    };
    let may_sift = pass.may_have_runs(&expected) && expected.doubts.dropped.is_empty();
    let mut method = Method::first(pass.cx, &part, pass.previous.filter(|_| may_sift).map(|it| it.head))?;
    for _ in 0..MAX_PASSES {
        match pass.run(part.try_clone()?, &expected, method, blocks, changes)? {
            Ended::Done(report) => return Ok(*report),
            Ended::PartlyDue(report, waited) => return waited.release(pass.cx, *report, blocks, changes),
            Ended::Unsifted => method = Method::AfterSifting,
            // What it has learned is about the slots of a partial index.
            Ended::Again(_) if method == Method::Sifting => method = Method::AfterSifting,
            Ended::Again(learned) => expected = learned,
        }
        changes.discard()?;
        blocks.discard()?;
    }
    Err(Error::new(Code::Truncated, "the feed read differently each time").hint("the next scan tries again"))
}
