//! What the daemon's tasks share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use feedmill_deliver::PendingStats;
use feedmill_engine::Heartbeat;
use feedmill_engine::scan::{TaskResult, Worker};
use feedmill_engine::scheduler::SlotRequests;
use feedmill_model::{Error, FeedStats, Time};
use feedmill_store::{Committed, Node, Store, Task};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::health::{Health, HealthStatus};
use crate::config::Config;
use crate::telemetry::{Metrics, log};

/// How long a checkpoint waits for the relay to take its stats, before it goes on without waiting.
const RELAY_PATIENCE: Duration = Duration::from_millis(500);

pub struct Daemon {
    pub config: Config,
    pub node: Node,
    /// The database as the admin API uses it, so that its requests cannot hold up the scans.
    pub queries: Store,
    pub worker: Worker,
    pub wake: Wake,
    pub health: Health,
    pub metrics: Metrics,
    /// How many messages wait in the outbox: the last count, plus what this node has committed since.
    pub(super) backlog: AtomicU64,
    pub(super) stats: PendingStats,
    pub(super) slot_requests: SlotRequests,
}

/// Wakes a task for work that this process has made. Each task also polls, to find the work of other processes.
#[derive(Default)]
pub struct Wake {
    pub scheduler: Notify,
    pub relay: Notify,
    pub maintenance: Notify,
}

impl Daemon {
    /// When this node asks a host again, if that has told it to pause.
    pub fn pause_of(&self, host: &str, status: &HealthStatus) -> Option<Time> {
        let (name, _) = self.config.fetch.host_limit(host);
        let pause = status.scheduler.paused_hosts.iter().find(|(paused, _)| **paused == *name);
        pause.map(|(_, until)| *until).filter(|until| *until > self.now())
    }

    pub(super) async fn new(config: Config, heartbeat: &Heartbeat) -> Result<Daemon, Error> {
        let node = heartbeat.node.clone();
        Ok(Daemon {
            worker: config.worker(node.clone())?,
            wake: Wake::default(),
            health: Health::new(config.scan.stall_timeout.0, config.sink.timeout.0, heartbeat.status.clone()),
            queries: node.store().for_queries(),
            metrics: Metrics::new(config.clock.now()),
            backlog: AtomicU64::new(node.store().outbox().backlog(config.sink()).await?.messages),
            stats: PendingStats::default(),
            slot_requests: SlotRequests::default(),
            node,
            config,
        })
    }

    pub fn store(&self) -> &Store {
        self.node.store()
    }

    pub fn now(&self) -> Time {
        self.config.clock.now()
    }

    pub fn outbox_is_full(&self) -> bool {
        self.backlog.load(Ordering::Relaxed) > self.config.sink.max_outbox
    }

    /// Stores the results of the quiet polls so far, and passes them on to the stats hashes.
    pub(super) async fn checkpoint(&self) -> Result<(), Error> {
        let publish = |stats: FeedStats| {
            self.stats.set(stats);
            self.wake.relay.notify_one();
        };
        let publish = self.config.sink.is_redis().then_some(&publish as _);
        let mut after = 0;
        let mut is_relay_prompt = true;
        while let Some(last) = self.worker.scans().checkpoint(after, publish).await? {
            after = last;
            // Waiting for the relay keeps the stats of a whole fleet from piling up in memory.
            is_relay_prompt = is_relay_prompt && timeout(RELAY_PATIENCE, self.stats.taken()).await.is_ok();
        }
        Ok(())
    }

    /// Logs and counts a task that has ended, and wakes the tasks that it has made work for.
    pub(super) fn task_ended(&self, result: &TaskResult) {
        log::task(result);
        self.metrics.finished(result, self.now());
        let is_stored = result.committed == Some(Committed::Stored);
        match result.task {
            Task::Scan if is_stored && self.config.sink.is_redis() => self.stats.set(result.feed_stats()),
            Task::Delete => self.commands_committed([result.id().to_owned()]),
            _ => {}
        }
        self.backlog.fetch_add(result.messages, Ordering::Relaxed);
        if is_stored && result.messages > 0 {
            self.wake.relay.notify_one();
        }
        if result.has_told_primary {
            self.wake.scheduler.notify_one();
        }
        if result.answered.iter().any(|request| request.in_window) {
            self.wake.maintenance.notify_one();
        }
    }

    /// Wakes every task, since committed commands may have made work for any. `removed` are the feeds they removed.
    pub fn commands_committed(&self, removed: impl IntoIterator<Item = String>) {
        if self.config.sink.is_redis() {
            removed.into_iter().for_each(|feed| self.stats.delete(feed));
        }
        [&self.wake.scheduler, &self.wake.relay, &self.wake.maintenance]
            .into_iter()
            .for_each(Notify::notify_one);
    }
}
