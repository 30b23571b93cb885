//! The task that keeps the relay running, and decides when it tries again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use feedmill_deliver::{Format, Relay, Step};
use feedmill_engine::Backoff;
use feedmill_model::{Code, Error};
use tokio::time::{Instant, sleep, timeout};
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
            relay: Relay::new(node.clone(), &config.sink, Format::Messages, stats.clone(), config.clock)?,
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
            let wait = async {
                match step {
                    Err(error) if error.code == Code::Output => {
                        stop.cancel();
                        std::future::pending().await
                    }
                    Err(error) => sleep(backoff.failed(&error)).await,
                    Ok(Step::Sent(_)) => {}
                    // A new message may be for another queue.
                    Ok(Step::Full) if !daemon.config.sink.routes.is_empty() => {
                        let _ = timeout(FULL_POLL_INTERVAL, daemon.wake.relay.notified()).await;
                    }
                    Ok(Step::Full) => sleep(FULL_POLL_INTERVAL).await,
                    Ok(Step::Idle | Step::NotLeader) => {
                        let _ = timeout(POLL_INTERVAL, daemon.wake.relay.notified()).await;
                    }
                }
            };
            end.run_until_cancelled(wait).await;
        }
        self
    }

    async fn step(&mut self) -> Result<Step, Error> {
        let started = Instant::now();
        let step = self.relay.step().await?;
        match self.relay.stats_error() {
            None => self.stats_backoff.succeeded(),
            Some(error) => drop(self.stats_backoff.failed(error)),
        }
        if let Step::Sent(messages) = step {
            self.daemon.metrics.delivered(messages, started.elapsed());
            let was_full = self.daemon.outbox_is_full();
            let less = |backlog: u64| Some(backlog.saturating_sub(messages));
            let _ = self.daemon.backlog.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less);
            if was_full {
                self.daemon.wake.scheduler.notify_one();
            }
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
