//! `approve`, `reject` and `resync`, which work from a feed's snapshot.

use feedmill_engine::commands::{self, unknown_feed};
use feedmill_model::{Action, Mode, Settings, Verb};

use super::exit::{CommandResult, Exit};
use super::open::{close, open_to_change_feed};
use super::scan::scan;
use super::source::resolve_to_change;
use super::tasks::{describe_holds, merge_primary, say_what_was_sent, serve, with_feed};
use crate::config::Config;
use crate::terminal::{self, Output};

/// Runs an `approve`, a `reject` or a `resync`, unless a daemon gets to it first.
pub async fn replay(config: &Config, id: &str, verb: Verb, output: Output) -> CommandResult {
    let store = open_to_change_feed(config, id).await?;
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
    // A hold from an older release has no stored changes, so only another scan can send them.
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
