//! The state that the stages of one scan share.

use feedmill_model::Stats;

use super::control::{Control, DownloadSlots};
use super::cpu::{Place, ResultPermit};
use super::parts::Parts;
use super::pipeline::Pipeline;
use super::uploaded::Uploaded;

/// One run of the pipeline. The `collect` and `compare` modules each add their stage to it.
pub(super) struct Run<'a> {
    pub pipeline: &'a Pipeline,
    pub control: &'a Control,
    pub slots: &'a mut dyn DownloadSlots,
    /// The size and the timings that the stages have measured so far.
    pub stats: Stats,
    /// The body's place in the queue for the CPU, until the comparison starts.
    pub place: Option<Place>,
    /// The memory that the comparison's result is charged to until the run ends.
    pub memory: Option<ResultPermit>,
    /// The parts so far, unless the feed is one file from HTTP or from this machine.
    pub parts: Option<Box<Parts>>,
    /// Where the body is, if the feed's source is `upload:`.
    pub uploaded: Option<Box<Uploaded>>,
    /// Whether a person typed the URL.
    pub typed: bool,
}

impl Pipeline {
    pub(super) fn start<'a>(&'a self, control: &'a Control, slots: &'a mut dyn DownloadSlots) -> Run<'a> {
        control.progress.has_started.store(true, std::sync::atomic::Ordering::Relaxed);
        Run {
            pipeline: self,
            control,
            slots,
            stats: Stats::default(),
            place: None,
            memory: None,
            parts: None,
            uploaded: None,
            typed: false,
        }
    }
}
