//! How the daemon's own parts are doing.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_model::Error;
use tokio::time::Instant;

/// The scheduler turns five times a second, and waits for a silent database for less than this.
const STALLED_AFTER: Duration = Duration::from_secs(120);

pub struct Health(Mutex<Vitals>);

#[derive(Clone)]
pub struct Vitals {
    /// When the scheduler last went round its loop.
    pub turned_at: Instant,
    pub running: usize,
    /// Feeds that have work and wait for a limit.
    pub waiting: usize,
    pub delivery_failure: Option<Error>,
    pub outbox_is_full: bool,
    /// The first mistake that the last reload found.
    pub reload_failure: Option<Error>,
    pub is_stopping: bool,
}

impl Vitals {
    pub fn is_stalled(&self) -> bool {
        !self.is_stopping && self.turned_at.elapsed() > STALLED_AFTER
    }
}

impl Default for Health {
    fn default() -> Self {
        Health(Mutex::new(Vitals {
            turned_at: Instant::now(),
            running: 0,
            waiting: 0,
            delivery_failure: None,
            outbox_is_full: false,
            reload_failure: None,
            is_stopping: false,
        }))
    }
}

impl Health {
    pub fn vitals(&self) -> Vitals {
        self.lock().clone()
    }

    pub fn delivery_failure(&self) -> Option<Error> {
        self.lock().delivery_failure.clone()
    }

    pub fn scheduler_turned(&self, running: usize, waiting: usize) {
        let mut vitals = self.lock();
        (vitals.turned_at, vitals.running, vitals.waiting) = (Instant::now(), running, waiting);
    }

    pub fn delivered(&self, error: Option<Error>) {
        self.lock().delivery_failure = error;
    }

    pub fn reloaded(&self, error: Option<Error>) {
        self.lock().reload_failure = error;
    }

    pub fn stopping(&self) {
        self.lock().is_stopping = true;
    }

    /// Says whether the outbox has just filled up.
    pub fn note_outbox_full(&self, is_full: bool) -> bool {
        !std::mem::replace(&mut self.lock().outbox_is_full, is_full) && is_full
    }

    fn lock(&self) -> MutexGuard<'_, Vitals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
