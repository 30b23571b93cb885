//! The state of the daemon's own tasks, for the probes, the watchdog and the status page.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_model::Error;
use tokio::time::Instant;

/// How long the scheduler may go without a tick. It normally ticks five times a second, and waits less than
/// this for a database that does not answer.
const STALLED_AFTER: Duration = Duration::from_secs(120);

pub struct Health(Mutex<HealthStatus>);

#[derive(Clone)]
pub struct HealthStatus {
    /// When the scheduler last polled for work.
    pub ticked_at: Instant,
    pub running: usize,
    /// How many feeds have work and wait for a download limit.
    pub waiting: usize,
    pub delivery_error: Option<Error>,
    pub outbox_is_full: bool,
    /// The first error of the last reload.
    pub reload_error: Option<Error>,
    pub is_stopping: bool,
}

impl HealthStatus {
    pub fn is_stalled(&self) -> bool {
        !self.is_stopping && self.ticked_at.elapsed() > STALLED_AFTER
    }
}

impl Default for Health {
    fn default() -> Self {
        Health(Mutex::new(HealthStatus {
            ticked_at: Instant::now(),
            running: 0,
            waiting: 0,
            delivery_error: None,
            outbox_is_full: false,
            reload_error: None,
            is_stopping: false,
        }))
    }
}

impl Health {
    pub fn status(&self) -> HealthStatus {
        self.lock().clone()
    }

    pub fn delivery_error(&self) -> Option<Error> {
        self.lock().delivery_error.clone()
    }

    pub fn scheduler_ticked(&self, running: usize, waiting: usize) {
        let mut status = self.lock();
        (status.ticked_at, status.running, status.waiting) = (Instant::now(), running, waiting);
    }

    pub fn delivered(&self, error: Option<Error>) {
        self.lock().delivery_error = error;
    }

    pub fn reloaded(&self, error: Option<Error>) {
        self.lock().reload_error = error;
    }

    pub fn stopping(&self) {
        self.lock().is_stopping = true;
    }

    /// Returns whether the outbox has just become full.
    pub fn set_outbox_full(&self, is_full: bool) -> bool {
        !std::mem::replace(&mut self.lock().outbox_is_full, is_full) && is_full
    }

    fn lock(&self) -> MutexGuard<'_, HealthStatus> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
