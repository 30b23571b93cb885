//! Retry delays for a background task, with logging that does not repeat itself.

use std::time::Duration;

use feedmill_model::{Code, Error, printable};
use tokio::time::Instant;

const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Tracks a task's consecutive errors. It logs the first, any with another code, one a minute, and the recovery.
pub struct Backoff {
    task: &'static str,
    failing_since: Option<Instant>,
    logged: Option<(Instant, Code)>,
    error: Option<Error>,
}

impl Backoff {
    /// `task` names the task in the log, as in "delivery is waiting".
    pub fn new(task: &'static str) -> Backoff {
        Backoff { task, failing_since: None, logged: None, error: None }
    }

    /// Records an error, and returns how long to wait before the next attempt.
    pub fn failed(&mut self, error: &Error) -> Duration {
        self.error = Some(error.clone());
        let since = *self.failing_since.get_or_insert_with(Instant::now);
        if self.logged.is_none_or(|(at, code)| code != error.code || at.elapsed() > LOG_INTERVAL) {
            self.logged = Some((Instant::now(), error.code));
            let place = error.place.as_deref();
            let hint = error.hint.as_deref();
            let cause = printable(&error.message);
            tracing::error!(code = %error.code, place, hint, "{} is waiting: {cause}", self.task);
        }
        (since.elapsed() / 4).clamp(MIN_DELAY, MAX_DELAY)
    }

    /// Records a success, which resets the delay.
    pub fn succeeded(&mut self) {
        (self.logged, self.error) = (None, None);
        if self.failing_since.take().is_some() {
            tracing::info!("{} works again", self.task);
        }
    }

    /// Why the last attempt failed, if it did.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Whether every attempt has failed for longer than `time`.
    pub fn has_failed_for(&self, time: Duration) -> bool {
        self.failing_since.is_some_and(|since| since.elapsed() > time)
    }
}
