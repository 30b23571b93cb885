//! `approve`, `reject`, `resync` and `feeds remove --send-removals`, which work from a feed's snapshot.

use feedmill_engine::commands::{self, unknown_feed};
use feedmill_engine::scan::{SingleFeed, TaskResult};
use feedmill_model::{Action, Code, Error, Mode, Settings, Verb};
use feedmill_store::{Node, Task};

use super::exit::{CommandResult, Exit};
use super::feeds::{Changed, apply_to_all, forget_stats};
use super::scan::{close, deliver, describe_holds, merge_primary, say_what_was_sent, scan, with_feed};
use super::source::{open_to_change, resolve_to_change};
use crate::config::Config;
use crate::terminal::{self, Output, with_progress};

/// Runs an `approve`, a `reject` or a `resync`, unless a daemon gets to it first.
pub async fn replay(config: &Config, id: &str, verb: Verb, output: Output) -> CommandResult {
    let store = open_to_change(config, id).await?;
    let mut transaction = store.transaction().await?;
    let feed = transaction.feed(id).await?.ok_or_else(|| unknown_feed(id))?;
    if verb != Verb::Resync && !feed.state.holds_changes() {
        terminal::say(format!("{id}: nothing is held"));
        return Ok(Exit::Success);
    }
    let command = config.command(Action::On(id.to_owned(), verb.clone()));
    commands::apply(&mut transaction, &command, config.sink(), config.clock.now()).await??;
    transaction.commit().await?;
    let is_partial = feed.reading.identity.as_ref().is_some_and(|identity| identity.mode == Mode::Partial);
    let is_approval = matches!(verb, Verb::Approve(_));
    // Format 2 kept nothing of a held scan, so it takes another download to let that through.
    let needs_scan = is_approval && feed.state.scan_hold.as_ref().is_some_and(|hold| hold.changes.is_none());
    let mut can_scan = feed.faults.unset_variable.is_none() && feed.settings.url().expose() != "-";
    let exit = with_feed(config, &store, &feed, async |node, single| {
        can_scan &= single.has_same_sink();
        let Some(result) = serve(config, node, single, output).await? else { return Ok(Exit::Success) };
        match &verb {
            Verb::Reject(_) if is_partial => {
                terminal::say(format!("{id}: the rejected changes are dropped"));
            }
            Verb::Reject(_) => terminal::say(format!("{id}: time no longer releases what is held")),
            _ if needs_scan => {}
            _ => say_what_was_sent(single, &result),
        }
        if is_approval && !needs_scan {
            describe_holds(&result);
        }
        Ok(if is_approval && !needs_scan && result.scan_hold.is_some() { Exit::Held } else { Exit::Success })
    });
    let exit = exit.await?;
    merge_primary(config, &store, &feed, output).await?;
    close(&store).await;
    match exit {
        exit if !needs_scan => Ok(exit),
        _ if can_scan => {
            scan(config, resolve_to_change(config, Some(id.to_owned()), Settings::default()).await?, output)
                .await
        }
        exit => {
            terminal::say(format!("{id}: approved for its next scan"));
            Ok(exit)
        }
    }
}

/// Deletes feeds. The primary of each that is a supplement gets its own values back.
pub async fn remove(config: &Config, ids: Vec<String>, output: Output) -> CommandResult {
    let Changed { store, feeds, removed } = apply_to_all(config, &ids, Verb::Remove).await?;
    terminal::say(format!("removed {}", removed.join(", ")));
    for feed in &feeds {
        merge_primary(config, &store, feed, output).await?;
    }
    close(&store).await;
    Ok(forget_stats(config, &store, &removed).await.map(|()| Exit::Success)?)
}

/// Sends each record of these feeds as removed, and then deletes them.
pub async fn remove_with_records(config: &Config, ids: &[String], output: Output) -> CommandResult {
    let Changed { store, feeds, removed } = apply_to_all(config, ids, Verb::RemoveWithRecords).await?;
    for feed in feeds.iter().filter(|feed| feed.reading.head.is_some()) {
        with_feed(config, &store, feed, async |node, single| {
            loop {
                match serve(config, node, single, output).await {
                    Ok(Some(result)) if result.task != Task::Delete => say_what_was_sent(single, &result),
                    // If the feed is unknown, a daemon has finished the work.
                    Err(error) if error.code != Code::UnknownFeed => return Err(error.into()),
                    _ => return Ok(Exit::Success),
                }
            }
        })
        .await?;
    }
    terminal::say(format!("removed {}", removed.join(", ")));
    for feed in &feeds {
        merge_primary(config, &store, feed, output).await?;
    }
    close(&store).await;
    Ok(forget_stats(config, &store, &removed).await.map(|()| Exit::Success)?)
}

/// Serves the feed's requests, and delivers their changes if this process can.
async fn serve(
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
