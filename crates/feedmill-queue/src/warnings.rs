//! Ways in which a Redis that works today may lose or refuse messages later.

use feedmill_model::{Error, printable};

use crate::backlog;
use crate::connection::{RedisClient, unless_refused};

/// Warns if Redis may evict waiting messages. The `volatile-*` policies are safe, because they evict only
/// keys with an expiry, and no waiting message has one.
pub async fn eviction(client: &mut RedisClient, key: &str) -> Result<Option<String>, Error> {
    let policy = policy(client, key).await?.filter(|policy| policy.starts_with("allkeys"));
    Ok(policy.map(|policy| {
        format!(
            "Redis has `maxmemory-policy {}`, so when it is full it drops waiting messages unnoticed: \
             set it to `noeviction`",
            printable(&policy)
        )
    }))
}

/// Reads the eviction policy with `INFO`, and then with `CONFIG GET`. Hosted servers and ACLs often deny one
/// or both.
async fn policy(client: &mut RedisClient, key: &str) -> Result<Option<String>, Error> {
    let info: Option<String> =
        unless_refused(client.repeatable_command(key, redis::cmd("INFO").arg("memory")).await)?;
    let info = info.unwrap_or_default();
    if let Some(policy) = info.lines().find_map(|line| line.strip_prefix("maxmemory_policy:")) {
        return Ok(Some(policy.to_owned()));
    }
    let reply = client.repeatable_command(key, redis::cmd("CONFIG").arg("GET").arg("maxmemory-policy")).await;
    let pairs: Option<Vec<(String, String)>> = unless_refused(reply)?;
    Ok(pairs.and_then(|mut pairs| pairs.pop()).map(|(_, policy)| policy))
}

/// Warns of a stream that `max_queued` does not keep short.
///
/// Without a consumer group, Feedmill cannot tell what has been read, so it can neither trim nor pause. With one,
/// an entry that is never acknowledged keeps every later entry, because Redis trims only a stream's head. Pausing
/// for that entry would stop the messages of every feed and group.
pub async fn growth(client: &mut RedisClient, key: &str, max_queued: u64) -> Result<Option<String>, Error> {
    let backlog = backlog::measure(client, key).await?;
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
