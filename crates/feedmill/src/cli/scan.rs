//! `scan`, `approve`, `reject` and `resync`: one feed goes through the pipeline, and then its changes go to the sink.

use std::sync::Arc;
use std::time::{Duration, Instant};

use feedmill_deliver::{Format, PendingStats, Relay};
use feedmill_engine::Heartbeat;
use feedmill_engine::commands::{self, unknown_feed};
use feedmill_engine::scan::{Control, SingleFeed, TaskResult, wrong_sink};
use feedmill_model::{Action, Error, Settings, Time, Verb};
use feedmill_store::{Feed, LeaderRole, Node, Origin, Scan, Sink, Store};

use super::exit::{CommandResult, Errors, Exit};
use super::source::{NamedFeed, open_to_change, resolve_to_change};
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
        (Some(Sink::Stdout), Sink::Redis) if feed.head.is_some() => {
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

/// Runs an `approve`, a `reject` or a `resync`, unless a daemon gets to it first.
pub async fn replay(config: &Config, id: &str, verb: Verb, output: Output) -> CommandResult {
    let store = open_to_change(config, id).await?;
    let mut transaction = store.transaction().await?;
    let feed = transaction.feed(id).await?.ok_or_else(|| unknown_feed(id))?;
    let (holds_removals, holds_scan) = (feed.state.hold.is_some(), feed.state.scan_hold.is_some());
    if verb != Verb::Resync && !holds_removals && !holds_scan {
        terminal::say(format!("{id}: no removals are held, and no scan is"));
        return Ok(Exit::Success);
    }
    let command = config.command(Action::On(id.to_owned(), verb));
    commands::apply(&mut transaction, &command, config.sink(), config.clock.now()).await??;
    transaction.commit().await?;
    with_feed(config, &store, &feed, async |node, single| {
        let result = with_progress(&single.control.progress, single.replay()).await?;
        if single.has_same_sink() {
            deliver(config, node, single, None, output).await?;
        }
        match result.map(|result| result.scan) {
            Some(Scan { error: Some(error), .. }) => return Err(error.into()),
            Some(_) if matches!(verb, Verb::Reject(_)) => {
                terminal::say(format!("{id}: time no longer releases what is held"))
            }
            Some(_) if verb != Verb::Resync && !holds_removals => {}
            Some(Scan { stats, .. }) => {
                let what = match stats.added {
                    0 => format!("{} removed", terminal::count(stats.removed)),
                    added => terminal::counted(added, "record"),
                };
                let sent = if single.has_same_sink() { "sent" } else { "for the daemon to send" };
                terminal::say(format!("{id}: {what}, {sent}"));
            }
            None => terminal::say(format!("{id}: the daemon takes it from here")),
        }
        Ok(Exit::Success)
    })
    .await?;
    if !holds_scan || !matches!(verb, Verb::Approve(_)) {
        return Ok(Exit::Success);
    }
    // Another process must download a feed that delivers elsewhere, or whose source only it can read.
    let is_elsewhere = feed.sink == Some(Sink::Redis) && config.sink() != Sink::Redis;
    if is_elsewhere || feed.unset_variable.is_some() || feed.settings.url().expose() == "-" {
        terminal::say(format!("{id}: approved for its next scan"));
        return Ok(Exit::Success);
    }
    scan(config, resolve_to_change(config, Some(id.to_owned()), Settings::default()).await?, output).await
}

/// Joins the database as a node for as long as `work` takes.
async fn with_feed(
    config: &Config,
    store: &Store,
    feed: &Feed,
    work: impl AsyncFnOnce(&Node, &SingleFeed) -> CommandResult,
) -> CommandResult {
    let heartbeat = Heartbeat::start(store, config.scan.lease.0).await?;
    let working = async {
        let (worker, control) = (&config.worker(heartbeat.node.clone())?, &Control::default());
        let on_wait =
            |feed: &Feed| terminal::say(format!("waiting for another process to finish with {}", feed.id()));
        work(&heartbeat.node, &SingleFeed { worker, feed, control, on_wait }).await
    };
    let result = working.await;
    heartbeat.stop().await;
    result
}

fn describe_scan(result: &TaskResult, elapsed: Duration) {
    let (id, stats) = (&result.id, &result.scan.stats);
    let time = |millis| terminal::duration(Duration::from_millis(millis));
    terminal::warn_of(&result.problems);
    terminal::say(format!(
        "{id}: {} in {} (download {}, process {})",
        terminal::summary(result.scan.outcome, stats),
        terminal::duration(elapsed),
        time(stats.download_ms),
        time(stats.process_ms),
    ));
    if let Some(hold) = &result.scan_hold {
        terminal::warn_of_hold(id, &hold.into());
    }
    if let Some(hold) = &result.hold {
        let until = hold.release_at.map_or("they are approved".to_owned(), |at| format!("a scan after {at}"));
        terminal::warn(&format!("{} held until {until}", terminal::counted(hold.keys, "removal")));
        terminal::hint(&format!(
            "`feedmill export --held {id}` shows them, `feedmill approve {id}` sends them"
        ));
    }
}

async fn deliver(
    config: &Config,
    node: &Node,
    single: &SingleFeed<'_>,
    scanned: Option<&TaskResult>,
    output: Output,
) -> Result<(), Error> {
    let (feed, store, printer) = (single.feed, node.store(), Printer::new(output));
    let stats = PendingStats::default();
    scanned.into_iter().for_each(|result| stats.set(result.feed_stats()));
    let format = Format::Changes(feed.no, Arc::new(move |change, out| printer.print(change, out)));
    let mut relay = Relay::new(node.clone(), &config.sink, format, stats, config.clock)?;
    if config.sink.is_redis() {
        let flushed = relay.flush().await.and_then(|()| relay.stats_error().cloned().map_or(Ok(()), Err));
        flushed.inspect_err(|_| {
            terminal::warn("what was not delivered is stored, and goes out first next time")
        })?;
    } else if feed.origin != Origin::Unlisted && node.is_taken(LeaderRole::Print).await? {
        terminal::say("the running daemon prints the changes");
    } else {
        // Holding the lease keeps two scans of one feed from printing the same change.
        single.lease().await?;
        relay.flush().await?;
        store.expire_printed(feed.no, PRINTED_COMMITS_KEPT).await?;
    }
    // Without the config file, this process does not know the daemon's `retain`, which may be longer than its own.
    let knows_retain = feed.origin == Origin::Unlisted || config.sources.file.is_some();
    let may_prune_sent = config.sink.is_redis() && knows_retain && node.take(LeaderRole::Relay).await?;
    store.prune(if may_prune_sent { config.clock.now() - config.sink.retain.0 } else { Time(1) }).await
}
