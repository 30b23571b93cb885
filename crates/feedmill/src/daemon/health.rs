//! The state of the daemon's own tasks, for the probes, the watchdog and the console.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_engine::HeartbeatStatus;
use feedmill_engine::scheduler::SchedulerStatus;
use feedmill_model::Error;
use feedmill_store::Store;
use tokio::time::{Instant, timeout};

pub struct Health {
    status: Mutex<HealthStatus>,
    heartbeat: HeartbeatStatus,
    /// The longest that the relay waits for one answer of Redis.
    sink_timeout: Duration,
}

#[derive(Clone)]
pub struct HealthStatus {
    stall_timeout: Duration,
    /// When the scheduler last polled for work.
    ticked_at: Instant,
    /// Since when the relay has waited for something within a step. It is `None` between steps.
    relay_waits_since: Option<Instant>,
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
    pub fn new(stall_timeout: Duration, sink_timeout: Duration, heartbeat: HeartbeatStatus) -> Health {
        let now = Instant::now();
        let status = HealthStatus {
            stall_timeout,
            ticked_at: now,
            relay_waits_since: None,
            scheduler: SchedulerStatus {
                running: 0,
                waiting: 0,
                long_downloads: Vec::new(),
                paused_hosts: Vec::new(),
                error: None,
                progress_at: now,
                moved_at: now,
            },
            delivered_at: now,
            delivery_error: None,
            write_error: None,
            outbox_is_full: false,
            reload_error: None,
            is_stopping: false,
        };
        Health { status: Mutex::new(status), heartbeat, sink_timeout }
    }

    pub fn status(&self) -> HealthStatus {
        HealthStatus { write_error: self.write_error(), ..self.lock().clone() }
    }

    /// Why the database cannot be written.
    pub fn write_error(&self) -> Option<Error> {
        self.heartbeat.error()
    }

    /// What is stuck in a way that a restart could mend. Waiting for a database that is down is no such thing, so
    /// `store` gets `patience` to show that it is up. The scheduler must also have polled within `tick_limit`.
    pub async fn stuck(
        &self,
        store: &Store,
        patience: Duration,
        tick_limit: Duration,
    ) -> Option<&'static str> {
        self.overdue(tick_limit)?;
        timeout(patience, store.ping()).await.ok()?.ok()?;
        self.overdue(tick_limit)
    }

    fn overdue(&self, tick_limit: Duration) -> Option<&'static str> {
        // The time of an outage does not count, so that work gets time to resume after it.
        let steady_for = self.heartbeat.steady_for();
        let is_past = |since: Instant, limit: Duration| since.elapsed().min(steady_for) > limit;
        let status = self.lock();
        let relay_limit = status.stall_timeout.saturating_add(self.sink_timeout);
        if status.is_stopping {
            None
        } else if is_past(status.ticked_at, tick_limit)
            || is_past(status.scheduler.moved_at, status.stall_timeout)
        {
            Some("the scheduler is stuck")
        } else if status.relay_waits_since.is_some_and(|since| is_past(since, relay_limit)) {
            Some("the relay is stuck")
        } else {
            None
        }
    }

    /// Runs a step of the relay, and notes whenever it wakes. Each request to Redis has a deadline, so a step that
    /// waits for Redis keeps waking however long it takes, and one that is stuck does not.
    pub async fn watch_relay<T>(&self, step: impl Future<Output = T>) -> T {
        let mut step = pin!(step);
        poll_fn(|context| {
            self.lock().relay_waits_since = Some(Instant::now());
            step.as_mut().poll(context).map(|output| {
                self.lock().relay_waits_since = None;
                output
            })
        })
        .await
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
