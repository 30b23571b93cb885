//! The daemon: the scheduler, with tasks beside it that deliver, take commands and tidy up.

mod deliver;
mod health;
mod inbox;
mod log;
mod meters;
mod service;
mod trouble;
mod upkeep;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use feedmill_model::{Error, FeedStats};
use feedmill_store::{Node, Store, Task};
use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::deliver::Delivery;
pub use self::health::Health;
pub use self::log::start as start_logging;
use self::meters::Meters;
pub use self::trouble::Trouble;
use crate::config::Config;
use crate::member::Member;
use crate::pipeline::{Done, Pipeline};
use crate::schedule::{Scheduler, Tally};
use crate::threads::{panicked, unfinished};
use crate::{admin, commands};

/// How long the last delivery may take when stopping. What is left goes out after the next start.
const LAST_DELIVERY: Duration = Duration::from_secs(5);

/// What the daemon's tasks share.
pub struct Daemon {
    pub config: Config,
    pub node: Node,
    pub pipeline: Pipeline,
    pub wake: Wake,
    pub health: Health,
    pub meters: Meters,
    /// Messages that wait in the outbox: as last counted, plus what this node has committed since.
    backlog: AtomicU64,
    /// The stats hashes that Redis has yet to be told of, by feed. None deletes one.
    stats: Mutex<HashMap<String, Option<FeedStats>>>,
}

/// Tasks also look for work by themselves, for what other processes commit.
#[derive(Default)]
pub struct Wake {
    pub scheduler: Notify,
    pub relay: Notify,
    pub upkeep: Notify,
}

/// Keeps feeds fresh until SIGTERM or SIGINT.
pub async fn run(config: Config) -> Result<(), Error> {
    let signals = service::Signals::listen()?;
    // Before the database is touched, so that a second daemon with the same config changes nothing.
    let listener = OptionFuture::from(config.admin.listen.map(admin::bind)).await.transpose()?;
    if let Some(Ok(address)) = listener.as_ref().map(TcpListener::local_addr) {
        tracing::info!("the status page is at http://{address}/");
    }
    let (member, daemon) = Daemon::start(config).await?;
    let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
    let mut tasks = JoinSet::new();
    if let Some(listener) = listener {
        tasks.spawn(admin::serve(Arc::clone(&daemon), listener));
    }
    tasks.spawn(service::serve(Arc::clone(&daemon), signals, stop.clone()));
    tasks.spawn(upkeep::run(Arc::clone(&daemon)));
    if daemon.config.sink.is_redis() {
        tasks.spawn(inbox::run(Arc::clone(&daemon), inbox::open(&daemon)?, stop.clone()));
    }
    let delivery = tokio::spawn(Delivery::new(&daemon)?.run(stop.clone(), stopped.clone()));
    let (scheduler, stopping) = (Scheduler::new(Arc::clone(&daemon)), stop.clone());
    let scheduling = tokio::spawn(async move { scheduler.run(&stopping).await });

    let result = supervise(scheduling, &mut tasks, &delivery).await;
    tasks.shutdown().await;
    stopped.cancel();
    let last = async { delivery.await.ok()?.flush().await.err() };
    let error = tokio::time::timeout(LAST_DELIVERY, last).await.ok().flatten();
    member.leave().await;
    tracing::info!("stopped");
    // Messages that Redis did not take are safe in the outbox, so stopping has still succeeded.
    error.filter(|_| !daemon.config.sink.is_redis()).map_or(result, Err)
}

/// Scans every feed once and delivers the changes.
pub async fn burst(config: Config) -> Result<(Tally, Result<(), Error>), Error> {
    let signals = service::Signals::listen()?;
    let (member, daemon) = Daemon::start(config).await?;
    let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
    let mut tasks = JoinSet::new();
    tasks.spawn(service::serve(Arc::clone(&daemon), signals, stop.clone()));
    tasks.spawn(upkeep::run(Arc::clone(&daemon)));
    let commands = match daemon.config.sink.is_redis() {
        true => inbox::drain(&daemon, inbox::open(&daemon)?).await,
        false => Ok(()),
    };
    let delivery = tokio::spawn(Delivery::new(&daemon)?.run(stop.clone(), stopped.clone()));
    let (scheduler, stopping) = (Scheduler::new(Arc::clone(&daemon)), stop.clone());
    let scheduling = tokio::spawn(async move { scheduler.burst(&stopping).await });

    let tally = supervise(scheduling, &mut tasks, &delivery).await.flatten();
    tasks.shutdown().await;
    stopped.cancel();
    let delivered = async {
        upkeep::close_windows(&daemon).await?;
        let mut delivery = delivery.await.map_err(unfinished)?;
        delivery.flush().await?;
        upkeep::prune(&daemon).await
    };
    let delivered = delivered.await.and(commands);
    member.leave().await;
    Ok((tally?, delivered))
}

/// Waits for the scheduler. A task that panics ends the daemon, which is better restarted than left half alive.
async fn supervise<T>(
    mut scheduling: tokio::task::JoinHandle<T>,
    tasks: &mut JoinSet<()>,
    delivery: &tokio::task::JoinHandle<Delivery>,
) -> Result<T, Error> {
    loop {
        tokio::select! {
            result = &mut scheduling => return result.map_err(unfinished),
            Some(Err(error)) = tasks.join_next() => return Err(unfinished(error)),
            () = tokio::time::sleep(Duration::from_secs(5)) => if delivery.is_finished() {
                return Err(panicked(&"delivery ended"));
            },
        }
    }
}

impl Daemon {
    async fn start(mut config: Config) -> Result<(Member, Arc<Daemon>), Error> {
        let store = Store::open(&config.database).await?;
        let feeds = std::mem::take(&mut config.feeds);
        commands::sync(&store, &config, &feeds).await?.commit().await?;
        let member = Member::join(&store, config.scan.lease.0).await?;
        let daemon = Daemon {
            node: member.node.clone(),
            pipeline: Pipeline::new(member.node.clone(), &config)?,
            wake: Wake::default(),
            health: Health::default(),
            meters: Meters::default(),
            backlog: AtomicU64::new(store.backlog(config.sink()).await?.messages),
            stats: Mutex::default(),
            config,
        };
        let totals = store.totals(feedmill_model::Time(0)).await?;
        let (version, database) = (env!("CARGO_PKG_VERSION"), daemon.config.database.to_string());
        tracing::info!(
            version,
            feeds = totals.feeds,
            database,
            sink = daemon.config.sink().as_str(),
            "started"
        );
        Ok((member, Arc::new(daemon)))
    }

    pub fn store(&self) -> &Store {
        self.node.store()
    }

    pub fn outbox_is_full(&self) -> bool {
        self.backlog.load(Ordering::Relaxed) > self.config.sink.max_outbox
    }

    /// Takes note of a committed job.
    pub fn finished(&self, done: &Done) {
        log::job(done);
        self.meters.finished(done);
        if done.task == Task::Scan {
            self.queue_stats(&done.id, Some(done.feed_stats()));
        }
        if done.messages > 0 {
            self.backlog.fetch_add(done.messages, Ordering::Relaxed);
            self.wake.relay.notify_one();
        }
        if done.answered.iter().any(|request| request.in_window) {
            self.wake.upkeep.notify_one();
        }
    }

    /// Takes note of committed commands, which may have made work for any task.
    pub fn commanded(&self, removed: impl IntoIterator<Item = String>) {
        removed.into_iter().for_each(|feed| self.queue_stats(&feed, None));
        [&self.wake.scheduler, &self.wake.relay, &self.wake.upkeep].into_iter().for_each(Notify::notify_one);
    }

    fn queue_stats(&self, feed: &str, stats: Option<FeedStats>) {
        if self.config.sink.is_redis() {
            self.stats.lock().unwrap_or_else(PoisonError::into_inner).insert(feed.to_owned(), stats);
        }
    }
}
