//! Starts the daemon's tasks and shuts them down, in the same way for `run` and `run --burst`.

use std::sync::Arc;
use std::time::Duration;

use feedmill_engine::Heartbeat;
use feedmill_engine::scheduler::{BurstTotals, Scheduler};
use feedmill_engine::task::join_error;
use feedmill_model::{Code, Error};
use feedmill_store::Store;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::delivery::Delivery;
use super::inbox::CommandReader;
use super::maintenance;
use super::signals::{self, Signals};
use super::state::Daemon;
use crate::config::Config;

/// How long delivery may go on after a stop was requested and the scans have ended. What is left goes out after
/// the next start.
const LAST_DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);

const LAST_CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(5);

/// A daemon that has joined its database, with its background tasks.
pub struct Service {
    pub daemon: Arc<Daemon>,
    heartbeat: Heartbeat,
    signals: Signals,
    /// The tasks that are aborted as soon as the scheduler has ended.
    tasks: JoinSet<()>,
    /// Cancelled when the daemon is asked to stop.
    stop: CancellationToken,
}

/// How the scheduler ended, and then the last delivery.
struct Stopped<T> {
    scheduled: Result<T, Error>,
    delivered: Result<(), Error>,
}

impl Service {
    /// Opens the database, stores the configured feeds in it and joins it as a node.
    pub async fn start(mut config: Config, signals: Signals) -> Result<Service, Error> {
        let store = Store::open(&config.database).await?;
        config.configured().sync(&store, config.clock.now()).await?.commit().await?;
        // From here on the feeds are read from the database, so that idle ones take no memory.
        config.feeds = Default::default();
        let heartbeat = Heartbeat::start(&store, config.scan.lease.0).await?;
        let daemon = Arc::new(Daemon::new(config, &heartbeat).await?);
        let version = env!("CARGO_PKG_VERSION");
        let feeds = store.reports().feed_count().await?;
        let database = daemon.config.database.to_string();
        let sink = daemon.config.sink().as_str();
        tracing::info!(version, feeds, database, sink, "started");
        Ok(Service { daemon, heartbeat, signals, tasks: JoinSet::new(), stop: CancellationToken::new() })
    }

    /// Runs `task` until the scheduler ends.
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Keeps feeds fresh until SIGTERM or SIGINT.
    pub async fn run(mut self) -> Result<(), Error> {
        let is_redis = self.daemon.config.sink.is_redis();
        if is_redis {
            self.spawn(CommandReader::new(&self.daemon)?.run(self.stop.clone()));
        }
        let scheduler = Scheduler::new(Arc::clone(&self.daemon));
        let stop = self.stop.clone();
        let Stopped { scheduled, delivered } =
            self.run_until(async move { scheduler.run(&stop).await }).await?;
        tracing::info!("stopped");
        // Messages that Redis did not take in time are safe in the outbox, so stopping has still succeeded.
        delivered
            .or_else(|error| if is_redis || error.code == Code::Cancelled { Ok(()) } else { Err(error) })?;
        scheduled
    }

    /// Scans every feed once and delivers the changes. Returns the totals, and whether everything was delivered.
    pub async fn burst(self) -> Result<(BurstTotals, Result<(), Error>), Error> {
        let daemon = Arc::clone(&self.daemon);
        let stop = self.stop.clone();
        let scheduling = async move {
            let commands = match daemon.config.sink.is_redis() {
                true => CommandReader::new(&daemon)?.drain().await,
                false => Ok(()),
            };
            Ok::<_, Error>((Scheduler::new(daemon).burst(&stop).await?, commands))
        };
        let Stopped { scheduled, delivered } = self.run_until(scheduling).await?;
        let (totals, commands) = scheduled.flatten()?;
        Ok((totals, delivered.and(commands)))
    }

    /// Runs the daemon until `scheduling` ends, and then shuts it down.
    async fn run_until<T: Send + 'static>(
        self,
        scheduling: impl Future<Output = T> + Send + 'static,
    ) -> Result<Stopped<T>, Error> {
        let Service { daemon, heartbeat, signals, mut tasks, stop } = self;
        // This task outlives the others, so that a signal also ends the last delivery.
        let serving = signals::serve(Arc::clone(&daemon), signals, stop.clone());
        let mut serving = AbortOnDropHandle::new(tokio::spawn(serving));
        tasks.spawn(maintenance::run(Arc::clone(&daemon)));
        tasks.spawn(maintenance::make_checkpoints(Arc::clone(&daemon)));
        let scans_ended = CancellationToken::new();
        let mut delivery = tokio::spawn(Delivery::new(&daemon)?.run(stop.clone(), scans_ended.clone()));

        // A task that panics ends the daemon, which is better restarted than left half alive.
        let mut scheduling = tokio::spawn(scheduling);
        let first_panic = async {
            while let Some(result) = tasks.join_next().await {
                result?;
            }
            Ok(())
        };
        let scheduled = tokio::select! {
            result = &mut scheduling => result.map_err(join_error),
            // Nothing more can be committed or delivered, so there is nothing to wait for.
            error = daemon.store().outdated() => {
                scheduling.abort();
                delivery.abort();
                tasks.shutdown().await;
                heartbeat.stop().await;
                return Err(error);
            }
            Err(error) = first_panic => Err(join_error(error)),
            Err(error) = &mut serving => Err(join_error(error)),
            result = &mut delivery => {
                heartbeat.stop().await;
                return Err(result.err().map_or_else(Error::cancelled, join_error));
            }
        };
        if scheduled.is_err() {
            stop.cancel();
        }
        tasks.shutdown().await;
        // A checkpoint that fails loses no change, so it does not fail the shutdown.
        if !matches!(timeout(LAST_CHECKPOINT_TIMEOUT, daemon.checkpoint()).await, Ok(Ok(()))) {
            tracing::warn!("the last checkpoint could not be stored, so some feeds will be polled early");
        }
        scans_ended.cancel();
        let delivered = tokio::select! {
            delivered = deliver_rest(&daemon, delivery, &stop) => delivered,
            () = async { stop.cancelled().await; sleep(LAST_DELIVERY_TIMEOUT).await } => {
                Err(Error::cancelled().hint("what was not delivered is stored, and goes out first next time"))
            }
        };
        heartbeat.stop().await;
        Ok(Stopped { scheduled, delivered })
    }
}

async fn deliver_rest(
    daemon: &Daemon,
    delivery: JoinHandle<Delivery>,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let mut relay = delivery.await.map_err(join_error)?.relay;
    maintenance::close_windows(daemon).await?;
    relay.flush().await?;
    // Pruning can take long, so it is left to the next start if somebody is waiting for the process to end.
    if stop.is_cancelled() { Ok(()) } else { maintenance::prune(daemon).await }
}
