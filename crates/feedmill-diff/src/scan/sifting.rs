//! When a pass relies on runs, and which runs it leaves for the next scan.

use feedmill_model::{Identity, Mode};
use feedmill_spool::Part;

use super::pass::Pass;
use crate::Result;
use crate::context::meter::Meter;
use crate::holds::Expected;
use crate::runs::{self, NextRuns, RunMaker, Sifted};
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Head, Snapshot};

/// How many scans with changes make no runs, after runs have been of no use.
const PAUSE: u8 = 7;

/// How a pass finds the records that have not changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// It passes over runs of them.
    Sifting,
    /// It looks each one up in the whole index.
    Whole,
    /// It does that because sifting has failed.
    AfterSifting,
}

impl Pass<'_> {
    pub fn may_sift(self, part: &Part, expected: &Expected) -> Result<bool> {
        // This spares the many small feeds from decoding their heads twice.
        if part.bytes < runs::min_records(self.cx) as u64 * 4 {
            return Ok(false);
        }
        let previous =
            self.previous.filter(|_| self.may_have_runs(expected) && expected.doubts.dropped.is_empty());
        previous.map_or(Ok(false), |previous| Ok(Head::decode(previous.head)?.may_be_sifted()))
    }

    fn may_have_runs(self, expected: &Expected) -> bool {
        self.mode.is_none() && !expected.holds_scan()
    }

    /// It is `None` unless the scan is to leave runs. Those that have failed it are forgotten.
    pub(super) fn run_maker(
        self,
        expected: &Expected,
        method: Method,
        identity: &Identity,
        snapshot: &mut Snapshot,
        sifted: Option<&Sifted>,
    ) -> Option<RunMaker> {
        if method == Method::AfterSifting {
            snapshot.forget_runs();
            snapshot.head.run_pause = PAUSE;
        }
        let is_keyed_whole = identity.mode == Mode::Full && !identity.key.is_empty();
        let is_wanted = is_keyed_whole && self.may_have_runs(expected) && snapshot.head.run_pause == 0;
        let intact = sifted.map(|sifted| sifted.runs.intact.len() as u32);
        (is_wanted || sifted.is_some()).then(|| RunMaker::new(self.cx, snapshot, intact))
    }
}

/// Gives the snapshot its next runs, once the records are applied. Returns false if the records that were left over
/// cannot be judged without those that were passed over.
pub fn end_runs(
    meter: &Meter,
    maker: RunMaker,
    sifted: Option<Sifted>,
    snapshot: &mut Snapshot,
) -> Result<bool> {
    if let Some(sifted) = &sifted
        && (!maker.has_key_after_runs() || snapshot.repeats_any(&sifted.keys)?)
    {
        return Ok(false);
    }
    if !maker.is_small() {
        let NextRuns { stored, intact, .. } = sifted.map(|sifted| sifted.runs).unwrap_or_default();
        meter.runs(stored.memory() + maker.memory() + snapshot.index.entries.len() * size_of::<Slot>())?;
        snapshot.runs = maker.finish().map(|made| NextRuns { stored, intact, ..made });
        snapshot.head.run_pause = if snapshot.runs.is_none() && snapshot.is_stored() { PAUSE } else { 0 };
    }
    Ok(true)
}
