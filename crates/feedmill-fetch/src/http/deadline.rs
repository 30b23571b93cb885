//! Waiting for a server, within both the limit for one step and the time for the whole download.

use std::time::Duration;

use feedmill_model::Error;
use tokio::time::{Instant, timeout_at};

use crate::{Request, errors};

/// When a download must have ended.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    /// The feed's `timeout`, which the error names.
    timeout: Duration,
}

impl Deadline {
    pub fn of(request: Request<'_>) -> Self {
        Self { at: request.deadline(), timeout: request.source.timeout }
    }

    pub fn after(timeout: Duration) -> Self {
        Self { at: Instant::now() + timeout, timeout }
    }

    /// Waits up to `limit`, which is the value of `setting`, or up to the deadline if that comes first.
    pub async fn within<T>(
        &self,
        setting: &str,
        limit: Duration,
        wait: impl Future<Output = T> + Unpin,
    ) -> Result<T, Error> {
        let now = Instant::now();
        // A body that is always ready would never let the timer fire.
        if now < self.at
            && let Ok(value) = timeout_at(self.at.min(now + limit), wait).await
        {
            return Ok(value);
        }
        Err(if self.at <= now + limit { self.passed() } else { errors::silent_for(limit, setting) })
    }

    pub fn passed(&self) -> Error {
        errors::out_of_time(self.timeout)
    }
}
