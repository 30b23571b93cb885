//! The task that empties the outbox into the sink, and writes the stats hashes.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use feedmill_model::{Code, Error};
use feedmill_queue::Queue;
use feedmill_store::LeaderRole;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Daemon, Trouble};
use crate::relay::{Form, Relay, Step, print_next};

/// How often to look for what other processes committed, and for a marker that fell back.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How soon to look again at a full queue.
const FULL_PAUSE: Duration = Duration::from_millis(50);
/// How often to trim a stream, and to look for what puts messages at risk.
const TEND_EVERY: Duration = Duration::from_secs(5);

pub struct Delivery {
    daemon: Arc<Daemon>,
    /// None for standard output.
    relay: Option<Relay>,
    tend_at: Instant,
    /// Those that applied at the last look, so that each is logged once.
    warnings: Vec<String>,
    stats_trouble: Trouble,
}

impl Delivery {
    pub fn new(daemon: &Arc<Daemon>) -> Result<Delivery, Error> {
        let sink = &daemon.config.sink;
        let relay = sink.is_redis().then(|| Relay::new(daemon.node.clone(), sink)).transpose()?;
        let stats_trouble = Trouble::new("writing the stats hashes");
        Ok(Delivery {
            daemon: Arc::clone(daemon),
            relay,
            tend_at: Instant::now(),
            warnings: Vec::new(),
            stats_trouble,
        })
    }

    /// Delivers until `stopped`. It asks the daemon to `stop` if standard output is gone.
    pub async fn run(mut self, stop: CancellationToken, stopped: CancellationToken) -> Delivery {
        let mut trouble = Trouble::new("delivery");
        // A step is never dropped, or what it printed would be printed again.
        while !stopped.is_cancelled() {
            let step = self.step().await;
            self.daemon.health.delivered(step.as_ref().err().cloned());
            let wait = async {
                match step {
                    Err(error) if error.code == Code::Output => {
                        stop.cancel();
                        stopped.cancelled().await;
                    }
                    Err(error) => sleep(trouble.note(&error)).await,
                    Ok(step) => {
                        trouble.end();
                        match step {
                            Step::Sent(_) => {}
                            Step::Full => sleep(FULL_PAUSE).await,
                            Step::Idle | Step::OffDuty => {
                                drop(timeout(LOOK_EVERY, self.daemon.wake.relay.notified()).await)
                            }
                        }
                    }
                }
            };
            stopped.run_until_cancelled(wait).await;
        }
        self
    }

    /// Delivers all that is committed.
    pub async fn flush(&mut self) -> Result<(), Error> {
        while let Step::Sent(_) = self.step().await? {}
        match &mut self.relay {
            Some(relay) => relay.flush().await,
            None => Ok(()),
        }
    }

    async fn step(&mut self) -> Result<Step, Error> {
        let started = Instant::now();
        let step = match &mut self.relay {
            Some(relay) => {
                // Stats go first, so that an app that is told of a scan finds them there.
                let stats = write_stats(&self.daemon, &mut relay.queue).await;
                let step = relay.step().await?;
                match stats {
                    Ok(()) => self.stats_trouble.end(),
                    Err(error) => drop(self.stats_trouble.note(&error)),
                }
                if step != Step::OffDuty && Instant::now() >= self.tend_at {
                    self.tend_at = Instant::now() + TEND_EVERY;
                    relay.queue.trim().await?;
                    let earlier = std::mem::replace(&mut self.warnings, relay.queue.warnings().await?);
                    for warning in self.warnings.iter().filter(|warning| !earlier.contains(warning)) {
                        tracing::warn!("{warning}");
                    }
                }
                step
            }
            None if !self.daemon.node.take(LeaderRole::Print).await? => Step::OffDuty,
            None => match print_next(self.daemon.store(), None, Form::Messages).await? {
                0 => Step::Idle,
                messages => Step::Sent(messages),
            },
        };
        if let Step::Sent(messages) = step {
            self.daemon.meters.delivered(messages, started.elapsed());
            let was_full = self.daemon.outbox_is_full();
            let less = |backlog: u64| Some(backlog.saturating_sub(messages));
            let _ = self.daemon.backlog.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less);
            if was_full {
                self.daemon.wake.scheduler.notify_one();
            }
        }
        Ok(step)
    }
}

/// What cannot be written is kept, unless a newer scan has replaced it meanwhile.
async fn write_stats(daemon: &Daemon, queue: &mut Queue) -> Result<(), Error> {
    let pending = || daemon.stats.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut scanned, mut removed) = (Vec::new(), Vec::new());
    for (feed, stats) in std::mem::take(&mut *pending()) {
        match stats {
            Some(stats) => scanned.push(stats),
            None => removed.push(feed),
        }
    }
    let mut result = queue.write_stats(&scanned).await;
    while result.is_ok()
        && let Some(feed) = removed.last()
    {
        result = queue.forget_stats(feed).await;
        removed.pop_if(|_| result.is_ok());
    }
    if result.is_err() {
        let scanned = scanned.into_iter().map(|stats| (stats.feed.clone(), Some(stats)));
        let mut pending = pending();
        for (feed, stats) in scanned.chain(removed.into_iter().map(|feed| (feed, None))) {
            pending.entry(feed).or_insert(stats);
        }
    }
    result
}
