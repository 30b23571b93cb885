//! The state of the daemon's own tasks, for the probes, the watchdog and the console.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_engine::HeartbeatStatus;
use feedmill_engine::scheduler::SchedulerStatus;
use feedmill_model::Error;
use tokio::time::Instant;

pub struct Health {
    status: Mutex<HealthStatus>,
    heartbeat: HeartbeatStatus,
}

#[derive(Clone)]
pub struct HealthStatus {
    stall_timeout: Duration,
    /// When the scheduler last polled for work.
    pub ticked_at: Instant,
    pub scheduler: SchedulerStatus,
    /// The last time that delivery made progress, or had nothing to do.
    delivered_at: Instant,
    pub delivery_error: Option<Error>,
    /// Why the database cannot be written.
    pub write_error: Option<Error>,
    pub outbox_is_full: bool,
    /// The first error of the last reload.
    pub reload_error: Option<Error>,
    pub is_stopping: bool,
}

impl HealthStatus {
    /// Whether feeds have work, and none has made progress for `stall_timeout`.
    pub fn scanning_is_stalled(&self) -> bool {
        !self.is_stopping && self.scheduler.progress_at.elapsed() > self.stall_timeout
    }

    /// Whether messages wait, and no attempt to deliver has succeeded for `stall_timeout`. A queue at `max_queued` is
    /// no stall, since that is the app setting the pace.
    pub fn delivery_is_stalled(&self) -> bool {
        !self.is_stopping && self.delivered_at.elapsed() > self.stall_timeout
    }

    /// What has stalled, if anything has.
    pub fn stall(&self) -> Option<&'static str> {
        match (self.scanning_is_stalled(), self.delivery_is_stalled()) {
            (true, _) => Some("the scheduler has stalled"),
            (false, true) => Some("delivery has stalled"),
            (false, false) => None,
        }
    }
}

impl Health {
    pub fn new(stall_timeout: Duration, heartbeat: HeartbeatStatus) -> Health {
        let now = Instant::now();
        let status = HealthStatus {
            stall_timeout,
            ticked_at: now,
            scheduler: SchedulerStatus {
                running: 0,
                waiting: 0,
                long_downloads: Vec::new(),
                error: None,
                progress_at: now,
            },
            delivered_at: now,
            delivery_error: None,
            write_error: None,
            outbox_is_full: false,
            reload_error: None,
            is_stopping: false,
        };
        Health { status: Mutex::new(status), heartbeat }
    }

    pub fn status(&self) -> HealthStatus {
        HealthStatus { write_error: self.heartbeat.error(), ..self.lock().clone() }
    }

    pub fn delivery_error(&self) -> Option<Error> {
        self.lock().delivery_error.clone()
    }

    pub fn scheduler_ticked(&self, scheduler: SchedulerStatus) {
        let mut status = self.lock();
        (status.ticked_at, status.scheduler) = (Instant::now(), scheduler);
    }

    pub fn delivered(&self, error: Option<Error>) {
        let mut status = self.lock();
        if error.is_none() {
            status.delivered_at = Instant::now();
        }
        status.delivery_error = error;
    }

    /// Records that no message waits, so that a sink that is down holds nothing up.
    pub fn outbox_is_empty(&self) {
        self.lock().delivered_at = Instant::now();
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
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
