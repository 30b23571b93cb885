//! When a pass relies on runs, and which runs it leaves for the next scan.

use feedmill_model::{Identity, Mode};
use feedmill_spool::Part;

use super::sift::Sifted;
use crate::context::meter::Meter;
use crate::runs::RunMaker;
use crate::runs::worth::min_records;
use crate::snapshot::runs::NextRuns;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Head, Snapshot};
use crate::{Context, Result};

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

impl Method {
    /// That of a scan's first pass. `head` is the snapshot's, if the scan may have runs.
    pub fn first(cx: &Context, part: &Part, head: Option<&[u8]>) -> Result<Method> {
        // This spares the many small feeds from decoding their heads twice.
        let head = head.filter(|_| part.bytes >= 4 * min_records(cx) as u64).map(Head::decode).transpose()?;
        Ok(if head.is_some_and(|head| head.may_be_sifted()) { Method::Sifting } else { Method::Whole })
    }

    /// It is `None` unless the scan is to leave runs. Those that have failed it are forgotten.
    pub fn run_maker(
        self,
        cx: &Context,
        identity: &Identity,
        snapshot: &mut Snapshot,
        sifted: Option<&Sifted>,
    ) -> Option<RunMaker> {
        if self == Method::AfterSifting {
            snapshot.forget_runs();
            snapshot.head.run_pause = PAUSE;
        }
        let is_wanted =
            identity.mode == Mode::Full && !identity.key.is_empty() && snapshot.head.run_pause == 0;
        let intact = sifted.map(|sifted| sifted.runs.intact.len() as u32);
        (is_wanted || sifted.is_some()).then(|| RunMaker::new(cx, snapshot, intact))
    }
}

/// Gives the snapshot its next runs, once the records are applied. Returns false if the records that were left over
/// cannot be judged without those that were passed over.
pub fn end_runs(
    meter: &Meter,
    mut maker: RunMaker,
    sifted: Option<Sifted>,
    snapshot: &mut Snapshot,
) -> Result<bool> {
    let has_last_keys = maker.end_feed();
    if let Some(sifted) = &sifted
        && (!has_last_keys || snapshot.repeats_any(&sifted.keys)?)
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
