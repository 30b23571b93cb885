//! `scan`: one feed goes through the pipeline, and then its changes go to the sink.

use std::sync::Arc;
use std::time::{Duration, Instant};

use feedmill_deliver::{Format, PendingStats, Relay};
use feedmill_engine::Heartbeat;
use feedmill_engine::scan::{Control, SingleFeed, TaskResult, wrong_sink};
use feedmill_model::{Error, Time};
use feedmill_store::{Feed, LeaderRole, Node, Origin, Sink, Store};

use super::exit::{CommandResult, Errors, Exit};
use super::source::NamedFeed;
use crate::config::Config;
use crate::terminal::{self, Output, Printer, with_progress};

/// How many commits of printed changes are kept. They are never replayed, so only `history` reads them.
const PRINTED_COMMITS_KEPT: u64 = 20;

pub async fn scan(config: &Config, named: NamedFeed, output: Output) -> CommandResult {
    let started = Instant::now();
    let store = match named.store {
        Some(store) => store,
        None => Store::open(&config.database).await?,
    };
    let (feed, transaction) =
        config.configured().store_for_scan(&store, &named.own, named.listed, config.clock.now()).await?;
    match (feed.sink, config.sink()) {
        (Some(Sink::Redis), Sink::Stdout) => return Err(wrong_sink(feed.id()).into()),
        (Some(Sink::Stdout), Sink::Redis) if feed.reading.head.is_some() => {
            let id = feed.id();
            terminal::warn(&format!(
                "{id} has printed its changes so far, so Redis gets only what changes from now on"
            ));
            terminal::hint("`feedmill resync` sends the whole feed");
        }
        _ => {}
    }
    transaction.commit().await?;
    with_feed(config, &store, &feed, async |node, single| {
        let result = with_progress(&single.control.progress, single.scan(named.is_typed)).await?;
        let elapsed = started.elapsed();
        let delivered = deliver(config, node, single, Some(&result), output).await;
        if let Some(error) = result.scan.error {
            return Err(Errors([error].into_iter().chain(delivered.err()).collect()));
        }
        describe_scan(&result, elapsed);
        delivered?;
        Ok(if result.hold.is_some() || result.scan_hold.is_some() { Exit::Held } else { Exit::Success })
    })
    .await
}

/// Joins the database as a node for as long as `work` takes.
pub async fn with_feed(
    config: &Config,
    store: &Store,
    feed: &Feed,
    work: impl AsyncFnOnce(&Node, &SingleFeed) -> CommandResult,
) -> CommandResult {
    let heartbeat = Heartbeat::start(store, config.scan.lease.0).await?;
    let working = async {
        let worker = &config.worker(heartbeat.node.clone())?;
        let control = &Control::default();
        let on_wait =
            |feed: &Feed| terminal::say(format!("waiting for another process to finish with {}", feed.id()));
        work(&heartbeat.node, &SingleFeed { worker, feed, control, on_wait }).await
    };
    let result = working.await;
    heartbeat.stop().await;
    result
}

fn describe_scan(result: &TaskResult, elapsed: Duration) {
    let id = result.id();
    let stats = &result.scan.stats;
    let time = |millis| terminal::duration(Duration::from_millis(millis));
    terminal::warn_of(&result.problems);
    terminal::say(format!(
        "{id}: {} in {} (download {}, process {})",
        terminal::summary(result.scan.outcome, stats),
        terminal::duration(elapsed),
        time(stats.download_ms),
        time(stats.process_ms),
    ));
    describe_holds(result);
}

/// Tells what is held after a task, and what the person can do about it.
pub fn describe_holds(result: &TaskResult) {
    let TaskResult { scan_hold, hold, record_hold, .. } = result;
    let id = result.id();
    if terminal::warn_of_holds(scan_hold.as_ref(), hold.as_ref(), record_hold.as_ref()) {
        terminal::hint(&format!(
            "`feedmill held {id}` shows the changes, `feedmill approve {id}` sends them"
        ));
    }
}

pub async fn deliver(
    config: &Config,
    node: &Node,
    single: &SingleFeed<'_>,
    scanned: Option<&TaskResult>,
    output: Output,
) -> Result<(), Error> {
    let feed = single.feed;
    let store = node.store();
    let printer = Printer::new(output);
    let stats = PendingStats::default();
    scanned.into_iter().for_each(|result| stats.set(result.feed_stats()));
    let format = Format::Changes(feed.no, Arc::new(move |change, out| printer.print(change, out)));
    let mut relay = Relay::new(node.clone(), &config.sink, format, stats, config.clock)?;
    if config.sink.is_redis() {
        let flushed = relay.flush().await.and_then(|()| relay.stats_error().cloned().map_or(Ok(()), Err));
        flushed.inspect_err(|_| {
            terminal::warn("what was not delivered is stored, and goes out first next time")
        })?;
    } else if feed.origin != Origin::Unlisted && node.roles().is_taken(LeaderRole::Print).await? {
        terminal::say("the running daemon prints the changes");
    } else {
        // Holding the lease keeps two scans of one feed from printing the same change.
        single.lease().await?;
        relay.flush().await?;
        store.outbox().expire_printed(feed.no, PRINTED_COMMITS_KEPT).await?;
    }
    // Without the config file, this process does not know the daemon's `retain`, which may be longer than its own.
    let knows_retain = feed.origin == Origin::Unlisted || config.sources.file.is_some();
    let may_prune_sent =
        config.sink.is_redis() && knows_retain && node.roles().take(LeaderRole::Relay).await?;
    store
        .outbox()
        .prune(if may_prune_sent { config.clock.now() - config.sink.retain.0 } else { Time(1) })
        .await
}
