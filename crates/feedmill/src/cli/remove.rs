//! `feeds remove`.

use feedmill_model::{Code, Error, Verb};
use feedmill_queue::Queue;
use feedmill_store::{Store, StoredFeed, Task};

use super::exit::{CommandResult, Exit};
use super::feeds::{Changed, apply_to_all};
use super::open::close;
use super::tasks::{merge_primary, say_what_was_sent, serve, with_feed};
use crate::config::Config;
use crate::terminal::{self, Output};

pub async fn remove(config: &Config, ids: &[String], output: Output) -> CommandResult {
    finish(config, apply_to_all(config, ids, Verb::Remove).await?, output).await
}

/// Sends each record of these feeds as removed, and then deletes them.
pub async fn remove_with_records(config: &Config, ids: &[String], output: Output) -> CommandResult {
    let changed = apply_to_all(config, ids, Verb::RemoveWithRecords).await?;
    for feed in changed.feeds.iter().filter(|feed| feed.reading.head.is_some()) {
        send_removals(config, &changed.store, feed, output).await?;
    }
    finish(config, changed, output).await
}

async fn send_removals(config: &Config, store: &Store, feed: &StoredFeed, output: Output) -> CommandResult {
    with_feed(config, store, feed, async |node, single| {
        loop {
            match serve(config, node, single, output).await {
                Ok(Some(result)) if result.task != Task::Delete => say_what_was_sent(single, &result),
                // If the feed is unknown, a daemon has finished the work.
                Err(error) if error.code != Code::UnknownFeed => return Err(error.into()),
                _ => return Ok(Exit::Success),
            }
        }
    })
    .await
}

/// Gives the primary of each removed supplement its own values back.
async fn finish(
    config: &Config,
    Changed { store, feeds, removed }: Changed,
    output: Output,
) -> CommandResult {
    terminal::say(format!("removed {}", removed.join(", ")));
    for feed in &feeds {
        merge_primary(config, &store, feed, output).await?;
    }
    close(&store).await;
    forget_stats(config, &store, &removed).await?;
    Ok(Exit::Success)
}

/// Deletes the Redis hashes of feeds that have been removed.
async fn forget_stats(config: &Config, store: &Store, ids: &[String]) -> Result<(), Error> {
    if config.sink.is_redis() {
        let mut queue = Queue::new(&config.sink, store.database_id(), config.clock)?;
        for id in ids {
            if let Err(error) = queue.forget_stats(id).await {
                terminal::warn(&format!("the stats hash stays in Redis: {error}"));
                break;
            }
        }
    }
    Ok(())
}
