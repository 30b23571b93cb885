//! Runs a feed's tasks in this process, delivers their changes, and says what became of them.

use std::sync::Arc;

use feedmill_deliver::{Format, PendingStats, Relay};
use feedmill_engine::scan::{Control, SingleFeed, TaskResult};
use feedmill_engine::{Heartbeat, commands};
use feedmill_model::{Error, Stats, Time};
use feedmill_store::{Feed, LeaderRole, Node, Origin, RequestKind, Scan, Store, Task};

use super::exit::{CommandResult, Errors, Exit};
use crate::config::Config;
use crate::terminal::{self, Output, Printer, with_progress};

/// How many commits of printed changes are kept. They are never replayed, so only `history` reads them.
const PRINTED_COMMITS_KEPT: u64 = 20;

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
    heartbeat.leave().await;
    result
}

/// Sends the feed's messages to Redis or prints them, and then prunes what is old.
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
    if feed.settings.keep_history().is_some() {
        commands::prune_pasts(store, config.clock.now()).await?;
    }
    store
        .outbox()
        .prune(if may_prune_sent { config.clock.now() - config.sink.retain.0 } else { Time(1) })
        .await
}

/// Merges what a supplement has just told its primary. It does nothing for any other feed.
pub async fn merge_primary(
    config: &Config,
    store: &Store,
    feed: &Feed,
    output: Output,
) -> Result<(), Errors> {
    let Some(id) = &feed.settings.primary else { return Ok(()) };
    match store.feeds().find(id).await? {
        Some(primary) if store.feeds().pending_requests(id).await? > 0 => {
            merge(config, store, &primary, output).await
        }
        _ => Ok(()),
    }
}

/// Runs a primary's merges, unless a daemon gets to them first, and delivers their changes if this process can.
pub async fn merge(config: &Config, store: &Store, primary: &Feed, output: Output) -> Result<(), Errors> {
    let merging = with_feed(config, store, primary, async |node, single| {
        let progress = &single.control.progress;
        let Some(merged) = with_progress(progress, single.replay()).await? else { return Ok(Exit::Success) };
        let can_scan = single.has_same_sink() && primary.faults.unset_variable.is_none();
        let scanned = match merged.next_request == Some(RequestKind::Scan) && can_scan {
            true => Some(with_progress(progress, single.scan(primary.origin == Origin::Unlisted)).await?),
            false => None,
        };
        if single.has_same_sink() {
            deliver(config, node, single, scanned.as_ref(), output).await?;
        }
        if let Some(error) = merged.scan.error {
            return Err(error.into());
        }
        if merged.task == Task::Merge {
            terminal::warn_of(&merged.problems);
        }
        say_what_was_sent(single, &merged);
        match scanned {
            Some(TaskResult { scan: Scan { error: Some(error), .. }, .. }) => {
                terminal::warn(&format!("{} could not be read again: {}", primary.id(), error.message));
            }
            scanned => scanned.iter().for_each(|scanned| say_what_was_sent(single, scanned)),
        }
        Ok(Exit::Success)
    });
    merging.await.map(drop)
}

pub fn say_what_was_sent(single: &SingleFeed, result: &TaskResult) {
    let Stats { added, updated, removed, .. } = result.scan.stats;
    let counts =
        [(added, "added"), (updated, "updated"), (removed, "removed")].into_iter().filter(|it| it.0 > 0);
    let counts: Vec<_> = counts.map(|(count, op)| format!("{} {op}", terminal::count(count))).collect();
    let sent = match &single.feed.settings.primary {
        Some(primary) => &format!("passed to {primary}"),
        None if single.has_same_sink() => "sent",
        None => "for the daemon to send",
    };
    let what = match result.task {
        Task::Resync => format!("{}, {sent}", terminal::counted(added, "record")),
        Task::Approve(_) if counts.is_empty() => "the approval covers none of the held changes".to_owned(),
        Task::Scan | Task::Merge | Task::Override if counts.is_empty() => "no record has changed".to_owned(),
        _ if counts.is_empty() => "it has no records".to_owned(),
        _ => format!("{}, {sent}", counts.join(", ")),
    };
    terminal::say(format!("{}: {what}", result.id()));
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

/// Serves the feed's requests, and delivers their changes if this process can.
pub async fn serve(
    config: &Config,
    node: &Node,
    single: &SingleFeed<'_>,
    output: Output,
) -> Result<Option<TaskResult>, Error> {
    let result = with_progress(&single.control.progress, single.replay()).await?;
    if single.has_same_sink() {
        deliver(config, node, single, None, output).await?;
        // Printing takes the feed's lease, which the next task needs.
        single.release().await?;
    }
    if result.is_none() {
        terminal::say(format!("{}: the daemon takes it from here", single.feed.id()));
    }
    result.map(|result| result.scan.error.clone().map_or(Ok(result), Err)).transpose()
}
