//! The resources that all scans share, and one scan's use of them.

use std::sync::Arc;

use feedmill_fetch::{FetchConfig, Fetcher};
use feedmill_model::{Clock, Error, Stats};
use feedmill_spool::SpoolDir;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::control::{Control, DownloadSlots};
use super::parts::Parts;
use crate::ScanConfig;
use crate::admission::{Admission, download_memory};

/// The HTTP clients, the thread pool and the spool that scans run on. Build one for the whole process.
pub struct Pipeline {
    pub(super) fetcher: Fetcher,
    pub(super) admission: Admission,
    /// Limits how many pages are read at once to find their next one.
    pub(super) page_readers: Arc<Semaphore>,
    pub(super) spool: SpoolDir,
    pub(super) seed: u64,
    pub(super) clock: Clock,
}

impl Pipeline {
    /// `seed` seeds every hash. To work on a database's feeds, it must be that database's.
    pub fn new(fetch: &FetchConfig, scan: &ScanConfig, seed: u64, clock: Clock) -> Result<Pipeline, Error> {
        let spool = fetch.spool_dir();
        Ok(Pipeline {
            fetcher: Fetcher::new(fetch, &spool, seed, download_memory(scan))?,
            admission: Admission::new(scan)?,
            page_readers: Arc::new(Semaphore::new(scan.threads())),
            spool,
            seed,
            clock,
        })
    }

    /// The folder for data that outgrows memory.
    pub fn spool(&self) -> &SpoolDir {
        &self.spool
    }

    pub(super) fn start<'a>(&'a self, control: &'a Control, slots: &'a mut dyn DownloadSlots) -> Run<'a> {
        control.progress.has_started.store(true, std::sync::atomic::Ordering::Relaxed);
        Run { pipeline: self, control, slots, stats: Stats::default(), memory: None, parts: None }
    }
}

/// One run of the pipeline. The `collect` and `compare` modules each add their stage to it.
pub(super) struct Run<'a> {
    pub pipeline: &'a Pipeline,
    pub control: &'a Control,
    pub slots: &'a mut dyn DownloadSlots,
    /// The size and the timings that the stages have measured so far.
    pub stats: Stats,
    /// The memory that the comparison's result is charged to until the run ends.
    pub memory: Option<OwnedSemaphorePermit>,
    /// The parts so far, unless the feed is one file from HTTP or from this machine.
    pub parts: Option<Box<Parts>>,
}
