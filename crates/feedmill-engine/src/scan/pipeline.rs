//! The resources that all scans share.

use std::sync::Arc;

use feedmill_fetch::{FetchConfig, Fetcher};
use feedmill_model::{Clock, Error};
use feedmill_spool::SpoolDir;
use tokio::sync::Semaphore;

use super::cpu::{Admission, download_memory};
use crate::ScanConfig;

/// The HTTP clients, the thread pool and the spool that scans run on. Build one for the whole process.
pub struct Pipeline {
    pub(crate) fetcher: Fetcher,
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
            fetcher: Fetcher::new(fetch, &spool, seed, download_memory(scan), clock)?,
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
}
