//! What goes into the conclude stage, and what comes out.

use std::time::Duration;

use feedmill_fetch::{FetchError, Validators};
use feedmill_model::{Error, MaskedUrl, Stats, Time};
use feedmill_store::{
    Expiry, Links, MergeWrites, NewOutboxRow, PastVersion, ProblemList, QuietPoll, Request, Scan,
};
use serde_json::Value;

use crate::scan::control::Trigger;
use crate::scan::plan::Plan;
use crate::scan::snapshot::Changes;

/// A task that has run and is not committed yet.
pub struct Attempt<'a> {
    pub trigger: Trigger,
    /// The requests that the task serves.
    pub answered: &'a [Request],
    /// Whether there has to be a commit even if nothing has changed.
    pub must_commit: bool,
    pub started: Time,
    /// The body's size and the timings.
    pub stats: Stats,
    pub result: ScanResult,
    /// For a failed scan, how far the feed has come towards `expire_after`.
    pub expiry: Option<Expiry>,
    /// The removal of the feed's records, if that time is up.
    pub expired: Option<Box<Changes>>,
}

#[expect(clippy::large_enum_variant, reason = "nearly every poll has the large one, and a box would cost it")]
pub enum ScanResult {
    Scanned(Scanned),
    Failed(FetchError),
    /// Any other task, which works from the snapshot alone.
    Replayed(Result<Box<Changes>, Error>),
}

/// A scan that succeeded.
pub struct Scanned {
    pub plan: Plan,
    pub validators: Validators,
    /// Where an unbroken chain of permanent redirects led.
    pub moved_to: Option<MaskedUrl>,
    pub max_age: Option<Duration>,
    /// `None` if the server answered 304.
    pub body_hash: Option<u128>,
    /// `None` if the body was not read, because the server or its hash showed that it had not changed.
    pub changes: Option<Box<Changes>>,
}

/// How a task ends.
#[expect(
    clippy::large_enum_variant,
    reason = "it is matched at once, and a box would cost each poll an allocation"
)]
pub enum Concluded {
    /// It was a poll that changed nothing durable, so its result can wait for a checkpoint.
    Quiet(Scan, QuietPoll),
    Commit(Conclusion),
}

/// What is to be committed together with the feed's new state.
pub struct Conclusion {
    /// The task's result. It is stored only if the task was a scan.
    pub scan: Scan,
    pub keep_in_history: bool,
    pub outbox_rows: Vec<NewOutboxRow>,
    /// The blocks that the snapshot no longer needs.
    pub dropped_blocks: Vec<u64>,
    /// The list of problems, if the stored one must be replaced.
    pub problem_list: Option<ProblemList>,
    /// The feed's links, if the stored ones must be replaced.
    pub links: Option<Links>,
    pub pause: bool,
    pub merging: MergeWrites,
    pub past: Option<PastVersion>,
}

/// The `request` of each command that expects an answer of its own.
pub fn requests_to_answer(answered: &[Request]) -> Vec<Option<Value>> {
    let outside_windows = answered.iter().filter(|request| !request.in_window);
    let mut requests: Vec<_> = outside_windows.map(|request| request.request.clone()).collect();
    requests.dedup();
    requests
}

/// The requests after the first, which is the one that a task's messages carry.
pub fn later_requests(requests: &[Option<Value>]) -> Vec<Value> {
    requests.iter().flatten().skip(1).cloned().collect()
}
