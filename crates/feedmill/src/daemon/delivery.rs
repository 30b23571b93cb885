//! The task that keeps the relay running, and decides when it tries again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use feedmill_deliver::{Format, Relay, Step};
use feedmill_engine::Backoff;
use feedmill_model::{Code, Error};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::state::Daemon;

/// How often to poll for messages that other processes committed.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How often to poll a queue that is full.
const FULL_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How often to trim a stream, and to check for settings of Redis that put messages at risk.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// The same while nothing is being sent.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// How often a node that does not deliver asks whether Redis is up.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// What follows a step.
enum Wait {
    For(Duration),
    /// Until there is work, and at most this long.
    ForWork(Duration),
}

pub struct Delivery {
    daemon: Arc<Daemon>,
    pub relay: Relay,
    checked_at: Option<Instant>,
    pinged_at: Option<Instant>,
    /// When the relay last had something to send.
    busy_at: Instant,
    /// The warnings of the last check, so that each is logged only once.
    warnings: Vec<String>,
    stats_backoff: Backoff,
}

impl Delivery {
    pub fn new(daemon: &Arc<Daemon>) -> Result<Delivery, Error> {
        let Daemon { node, config, stats, .. } = &**daemon;
        Ok(Delivery {
            daemon: Arc::clone(daemon),
            relay: Relay::new(node.clone(), &config.sink, Format::Messages, stats.clone(), config.clock)?
                .with_handover(daemon.worker.scans().handover()),
            checked_at: None,
            pinged_at: None,
            busy_at: Instant::now(),
            warnings: Vec::new(),
            stats_backoff: Backoff::new("writing the stats hashes"),
        })
    }

    /// Delivers until `end` is cancelled. If standard output is gone, it cancels `stop` to end the daemon.
    pub async fn run(mut self, stop: CancellationToken, end: CancellationToken) -> Delivery {
        let mut backoff = Backoff::new("delivery");
        let daemon = Arc::clone(&self.daemon);
        // A step is never dropped part-way, or what it printed would be printed again.
        while !end.is_cancelled() {
            let step = daemon.health.watch_relay(self.step()).await;
            let queue_error = self.relay.queue_error();
            self.daemon.health.delivered(step.as_ref().err().or(queue_error).cloned());
            match (&step, queue_error) {
                (Ok(_), None) => backoff.succeeded(),
                (Ok(_), Some(error)) => drop(backoff.failed(error)),
                (Err(_), _) => {}
            }
            let wait = match step {
                Err(error) if error.code == Code::Output => {
                    stop.cancel();
                    end.cancelled().await;
                    continue;
                }
                Err(error) => Wait::For(backoff.failed(&error)),
                Ok(Step::Sent(_)) => continue,
                // A new message may be for another queue.
                Ok(Step::Full) if !daemon.config.sink.routes.is_empty() => Wait::ForWork(FULL_POLL_INTERVAL),
                Ok(Step::Full) => Wait::For(FULL_POLL_INTERVAL),
                Ok(Step::Idle | Step::NotLeader) => Wait::ForWork(POLL_INTERVAL),
            };
            match wait {
                Wait::For(time) => drop(end.run_until_cancelled(sleep(time)).await),
                Wait::ForWork(time) => self.push_handed_until(Instant::now() + time, &end).await,
            }
        }
        self
    }

    /// Delivers what this process's commits hand over, until `deadline` or until there is other work.
    async fn push_handed_until(&mut self, deadline: Instant, end: &CancellationToken) {
        let daemon = Arc::clone(&self.daemon);
        loop {
            tokio::select! {
                biased;
                () = end.cancelled() => return,
                () = daemon.wake.relay.notified() => return,
                () = sleep_until(deadline) => return,
                () = daemon.worker.scans().handover().arrived() => {}
            }
            let started = Instant::now();
            // The next step meets any error again, and reports it.
            let Ok((messages, needs_step)) = self.relay.step_handed().await else { return };
            self.count_sent(messages, started);
            if needs_step {
                return;
            }
        }
    }

    fn count_sent(&mut self, messages: u64, started: Instant) {
        self.daemon.metrics.delivered(messages, started.elapsed());
        let was_full = self.daemon.outbox_is_full();
        let less = |backlog: u64| Some(backlog.saturating_sub(messages));
        let _ = self.daemon.backlog.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less);
        if was_full {
            self.daemon.wake.scheduler.notify_one();
        }
        self.busy_at = Instant::now();
    }

    async fn step(&mut self) -> Result<Step, Error> {
        let started = Instant::now();
        let step = self.relay.step().await?;
        match self.relay.stats_error() {
            None => self.stats_backoff.succeeded(),
            Some(error) => drop(self.stats_backoff.failed(error)),
        }
        if let Step::Sent(messages) = step {
            self.count_sent(messages, started);
        }
        if step == Step::NotLeader && self.pinged_at.is_none_or(|at| at.elapsed() >= PING_INTERVAL) {
            self.relay.ping().await?;
            self.pinged_at = Some(Instant::now());
        }
        if step != Step::Idle {
            self.busy_at = Instant::now();
        }
        let interval =
            if self.busy_at.elapsed() < IDLE_CHECK_INTERVAL { CHECK_INTERVAL } else { IDLE_CHECK_INTERVAL };
        if step != Step::NotLeader && self.checked_at.is_none_or(|at| at.elapsed() >= interval) {
            self.checked_at = Some(Instant::now());
            self.relay.trim().await?;
            let earlier = std::mem::replace(&mut self.warnings, self.relay.warnings().await?);
            for warning in self.warnings.iter().filter(|warning| !earlier.contains(warning)) {
                tracing::warn!("{warning}");
            }
        }
        Ok(step)
    }
}
