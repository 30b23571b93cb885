//! What all tasks of a worker share.

use std::sync::Arc;

use feedmill_model::{Code, Error};
use feedmill_store::{Node, Scans, Sink, Staged};

use super::committer::Committer;
use super::result::Tracer;
use crate::scan::conclude::ScanResult;
use crate::scan::pipeline::Pipeline;

/// Runs tasks on leased feeds, and stores their results.
pub struct Worker {
    pub(super) pipeline: Pipeline,
    pub(super) scans: Scans,
    pub(super) committer: Committer,
    pub(super) sink: Sink,
    pub(super) batch: usize,
    pub(super) tracer: Option<Arc<dyn Tracer>>,
}

/// What a task has found, and the blobs that are left for its commit to write.
pub(super) struct Ran {
    pub result: ScanResult,
    pub blobs: Option<Staged>,
}

impl From<ScanResult> for Ran {
    fn from(result: ScanResult) -> Ran {
        Ran { result, blobs: None }
    }
}

impl Worker {
    /// The worker's messages are for `sink`, and each holds up to `batch` changes.
    pub fn new(
        pipeline: Pipeline,
        node: Node,
        sink: Sink,
        batch: usize,
        tracer: Option<Arc<dyn Tracer>>,
    ) -> Worker {
        let scans = Scans::new(node);
        Worker {
            committer: Committer::start(scans.clone(), pipeline.clock),
            pipeline,
            scans,
            sink,
            batch,
            tracer,
        }
    }

    /// The pipeline that the tasks run on.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Opens the leases for the tasks, and makes the checkpoints.
    pub fn scans(&self) -> &Scans {
        &self.scans
    }
}

/// The error for a feed whose secrets need a variable that this process does not have.
pub fn unset_variable(feed: &str, cause: &Error) -> Error {
    let hint = "set it as it is set for the daemon that has the config file";
    Error::new(Code::BadConfig, format!("{feed} cannot be scanned here, because {}", cause.message))
        .hint(hint)
}

/// The error for scanning a feed to standard output although it delivers to Redis.
pub fn wrong_sink(feed: &str) -> Error {
    Error::new(Code::WrongSink, format!("{feed} delivers to Redis, and printing its changes would lose them"))
        .hint("pass the daemon's --config or --redis URL, or look without storing: --dry-run")
}
