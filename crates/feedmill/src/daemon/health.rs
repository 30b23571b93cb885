//! How the daemon's own parts are doing.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_model::{Failure, printable};
use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const REMIND_EVERY: Duration = Duration::from_secs(60);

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
    pub delivery_failure: Option<Failure>,
    pub outbox_is_full: bool,
    /// The first mistake that the last reload found.
    pub reload_failure: Option<Failure>,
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

    pub fn delivery_failure(&self) -> Option<Failure> {
        self.lock().delivery_failure.clone()
    }

    pub fn scheduler_turned(&self, running: usize, waiting: usize) {
        let mut vitals = self.lock();
        (vitals.turned_at, vitals.running, vitals.waiting) = (Instant::now(), running, waiting);
    }

    pub fn delivered(&self, failure: Option<Failure>) {
        self.lock().delivery_failure = failure;
    }

    pub fn reloaded(&self, failure: Option<Failure>) {
        self.lock().reload_failure = failure;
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

/// A task's run of failures: logged when it starts, changes and ends, and retried ever more slowly.
pub struct Trouble {
    what: &'static str,
    run: Option<Run>,
}

struct Run {
    since: Instant,
    logged: Option<(Instant, feedmill_model::Code)>,
}

impl Trouble {
    pub fn new(what: &'static str) -> Trouble {
        Trouble { what, run: None }
    }

    /// Returns how long to wait before trying again.
    pub fn note(&mut self, failure: &Failure) -> Duration {
        let run = self.run.get_or_insert(Run { since: Instant::now(), logged: None });
        if run.logged.is_none_or(|(at, code)| code != failure.code || at.elapsed() > REMIND_EVERY) {
            run.logged = Some((Instant::now(), failure.code));
            let (place, hint) = (failure.place.as_deref(), failure.hint.as_deref());
            let cause = printable(&failure.message);
            tracing::error!(code = %failure.code, place, hint, "{} is waiting: {cause}", self.what);
        }
        (run.since.elapsed() / 4).clamp(FIRST_RETRY, LONGEST_RETRY)
    }

    pub fn end(&mut self) {
        if self.run.take().is_some() {
            tracing::info!("{} works again", self.what);
        }
    }

    pub fn is_on(&self) -> bool {
        self.run.is_some()
    }

    pub fn has_lasted(&self, time: Duration) -> bool {
        self.run.as_ref().is_some_and(|run| run.since.elapsed() > time)
    }
}
