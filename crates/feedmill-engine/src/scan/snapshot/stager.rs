//! Gives a comparison a leased feed's blocks, and stages the blocks and changes that it writes.

use std::sync::{Arc, Mutex, PoisonError};

use feedmill_diff::{Blocks, ChangeBuffer, Context, Report};
use feedmill_model::{Error, Reason};
use feedmill_store::{
    Blob, Fence, Lease, Links, PayloadEncoder, PendingInput, ProblemList, Scans, Staged, Store,
};
use tokio::runtime::Handle;

use super::payloads::{PayloadWriter, StagedPayload};
use super::recorder::{Recorder, write_as_removed};
use super::staging::Staging;
use super::stored::Stored;
use crate::scan::control::Progress;
use crate::spec::meta_bytes;

/// A snapshot of up to this many records is loaded whole, which costs less than asking twice for the parts that are needed.
const SMALL_SNAPSHOT_RECORDS: u64 = 300;

/// What a comparison found and staged.
pub struct Changes {
    pub report: Report,
    pub payloads: Vec<StagedPayload>,
    pub problems: ProblemList,
    pub version: i64,
    /// The ids of the payloads for the feed's past.
    pub past: Vec<u64>,
    /// The inputs that were merged.
    pub merged: Vec<PendingInput>,
    /// The feed's links, if they have changed.
    pub links: Option<Links>,
    /// The feed that had its `podcast:guid` first.
    pub duplicate_of: Option<String>,
}

impl Changes {
    /// Changes of which nothing is staged yet.
    pub fn new(report: Report, version: i64) -> Changes {
        Changes {
            report,
            payloads: Vec::new(),
            problems: ProblemList::default(),
            version,
            past: Vec::new(),
            merged: Vec::new(),
            links: None,
            duplicate_of: None,
        }
    }
}

/// A comparison's changes, with the blobs that are left for the commit to write.
pub struct Found {
    pub changes: Changes,
    pub blobs: Staged,
}

impl AsRef<Report> for Found {
    fn as_ref(&self) -> &Report {
        &self.changes.report
    }
}

/// What a comparison on another thread needs of a lease.
pub struct Stager {
    pub stored: Stored,
    scans: Scans,
    /// A copy of the lease's fence, which each staged write advances. The caller copies it back afterwards.
    fence: Mutex<Fence>,
    loaded: Vec<Blob>,
    batch: usize,
    meta_bytes: usize,
    keeps_past: bool,
    progress: Arc<Progress>,
}

impl Stager {
    /// Loads the lease's snapshot as far as that is cheap. Each message gets up to `batch` changes.
    pub async fn load(
        scans: &Scans,
        lease: &mut Lease,
        batch: usize,
        progress: &Arc<Progress>,
    ) -> Result<Stager, Error> {
        let records = lease.feed.state.last.as_ref().map_or(0, |scan| scan.stats.stored);
        let loaded = match records <= SMALL_SNAPSHOT_RECORDS {
            true => scans.load_with_blocks(lease).await?,
            false => scans.load(lease).await.map(|()| Vec::new())?,
        };
        if let Some(damage) = &lease.feed.faults.damage {
            return Err(Error::clone(damage));
        }
        Ok(Stager {
            stored: Stored::of(&lease.feed, lease.reading.as_deref()),
            scans: scans.clone(),
            fence: Mutex::new(lease.fence),
            loaded,
            batch,
            meta_bytes: meta_bytes(&lease.feed.settings),
            keeps_past: lease.feed.settings.keep_history().is_some(),
            progress: Arc::clone(progress),
        })
    }

    /// The lease's fence as it is now.
    pub fn fence(&self) -> Fence {
        *self.fence.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn store(&self) -> &Store {
        self.scans.node().store()
    }

    /// Runs `compare`. For a resync, `empty_messages` says how many without changes are added at the end.
    pub fn run(
        &self,
        cx: &Context,
        empty_messages: Option<usize>,
        compare: impl FnOnce(&mut dyn Blocks, &mut dyn ChangeBuffer) -> Result<Report, Error>,
    ) -> Result<Found, Error> {
        let fence = &mut *self.fence.lock().unwrap_or_else(PoisonError::into_inner);
        // An earlier attempt may have been stopped for outgrowing its memory.
        Handle::current().block_on(self.scans.discard_staged(fence))?;
        let staging = Staging::new(&self.scans, fence, &self.loaded, &self.progress);
        let mut writer =
            PayloadWriter::new(&staging, cx.pool, PayloadEncoder::new(self.batch, self.meta_bytes));
        let mut past = PayloadWriter::for_past(&staging, cx.pool);
        // A first scan's records follow from the later versions, and a resync changes none.
        let is_recorded = self.keeps_past && self.stored.head.is_some() && empty_messages.is_none();
        let mut report = match is_recorded {
            true => compare(&mut &staging, &mut Recorder { sent: &mut writer, past: &mut past }),
            false => compare(&mut &staging, &mut writer),
        }?;
        // A whole snapshot is sent even when it is empty, so that the app can drop its older rows.
        let is_whole =
            report.reason != Reason::Scan && !report.is_baseline && report.verdict.hold().is_none();
        let payloads = writer.finish(is_whole, empty_messages.unwrap_or(0))?;
        let mut removed = PayloadWriter::for_past(&staging, cx.pool);
        if is_recorded && report.lost_by_rekey.is_some() && !payloads.is_empty() {
            write_as_removed(&self.stored, &mut &staging, &mut removed)?;
        }
        let past =
            [removed.finish(false, 0)?, past.finish(false, 0)?].concat().iter().map(|it| it.id).collect();
        let blobs = staging.finish()?;
        let problems = ProblemList::encode(&std::mem::take(&mut report.problem_list));
        let changes = Changes::new(report, self.stored.context(cx).version);
        Ok(Found { changes: Changes { payloads, problems, past, ..changes }, blobs })
    }
}
