//! A request, and the kinds of work that it can ask for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Work that a command asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The request's number. Later requests have higher numbers.
    pub no: i64,
    /// The work to do.
    pub task: Task,
    /// The keys that an approval or a rejection is limited to.
    pub keys: Option<Vec<String>>,
    /// The upload that a scan is for.
    pub upload: Option<i64>,
    /// The command's `request` field, which is copied into the messages that answer it.
    pub request: Option<Value>,
    /// Whether the request belongs to a scan window.
    pub in_window: bool,
    /// Whether that window has a deadline, by which it must be known whether the scan has started.
    pub has_deadline: bool,
    /// The trace that the command belongs to.
    pub traceparent: Option<String>,
}

/// The kinds of work that can be requested for a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Scans the feed.
    Scan,
    /// Sends the changes that were held by this version.
    Approve(i64),
    /// Stops time from releasing those.
    Reject(i64),
    /// Sends every record of the snapshot again.
    Resync,
    /// Merges what has happened to the feed's supplements into its records.
    Merge,
    /// The same for its overrides.
    Override,
    /// Sends every record of the snapshot as removed.
    Empty,
    /// Deletes the feed, once it has been emptied.
    Delete,
}

/// What the scheduler needs to know of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    /// A `scan` command.
    Scan,
    /// A scan for a window.
    Window,
    /// Any other task, which needs no download.
    Replay,
}

impl Task {
    /// The `op` of the command that asks for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Task::Scan => "scan",
            Task::Approve(_) => "approve",
            Task::Reject(_) => "reject",
            Task::Resync => "resync",
            Task::Merge => "merge",
            Task::Override => "override",
            Task::Empty | Task::Delete => "remove",
        }
    }
}

impl Request {
    /// What the scheduler needs to know of this request.
    pub fn kind(&self) -> RequestKind {
        RequestKind::new(self.task == Task::Scan, self.in_window)
    }
}

impl RequestKind {
    pub(crate) fn new(is_scan: bool, in_window: bool) -> RequestKind {
        match (is_scan, in_window) {
            (false, _) => RequestKind::Replay,
            (true, false) => RequestKind::Scan,
            (true, true) => RequestKind::Window,
        }
    }
}
