//! A stream's backlog: counting its unacknowledged entries, trimming the others, and warning if it can only grow.

use feedmill_model::{Error, printable};

use crate::connection::RedisClient;

const SCRIPT: &str = include_str!("backlog.lua");

pub struct StreamBacklog {
    entries: u64,
    groups: u64,
    /// The number of entries that the slowest consumer group has not acknowledged.
    pub waiting: u64,
    /// The group's name and the id of the pending entry at which trimming stops, if it stops at one.
    oldest_pending: Option<(Vec<u8>, String)>,
}

pub async fn measure(client: &mut RedisClient, key: &str) -> Result<StreamBacklog, Error> {
    let (entries, groups, waiting, oldest_pending) =
        client.repeatable_command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key)).await?;
    Ok(StreamBacklog { entries, groups, waiting, oldest_pending })
}

pub async fn trim(client: &mut RedisClient, key: &str) -> Result<(), Error> {
    Ok(client.repeatable_command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key).arg("trim")).await?)
}

/// Warns of a stream that `max_queued` does not keep short.
///
/// Without a consumer group, Feedmill cannot tell what has been read, so it can neither trim nor pause. With one,
/// an entry that is never acknowledged keeps every later entry, because Redis trims only a stream's head. Pausing
/// for that entry would stop the messages of every feed and group.
pub async fn growth_warning(
    client: &mut RedisClient,
    key: &str,
    max_queued: u64,
) -> Result<Option<String>, Error> {
    let backlog = measure(client, key).await?;
    if let Some((group, id)) = &backlog.oldest_pending
        && backlog.entries.saturating_sub(backlog.waiting) > max_queued
    {
        let group = String::from_utf8_lossy(group);
        let group = printable(&group);
        return Ok(Some(format!(
            "the group `{group}` has not acknowledged the entry {id} of the stream `{key}`, so more than \
             {max_queued} later messages cannot be trimmed and the stream will keep growing: have a worker claim \
             and finish that entry, or give it up with `XACK {key} {group} {id}` and resync its feed"
        )));
    }
    Ok((backlog.groups == 0 && backlog.entries > max_queued).then(|| {
        format!(
            "the stream `{key}` holds more than {max_queued} messages and has no consumer group, so it will \
             keep growing: read it with XREADGROUP, or remove what you have read with XTRIM MINID"
        )
    }))
}
