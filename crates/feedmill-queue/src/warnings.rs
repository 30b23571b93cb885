//! Ways in which a Redis that works today may lose or refuse messages later.

use feedmill_model::{Error, printable};

use crate::backlog;
use crate::link::{Link, unless_refused};

/// The `volatile-*` policies pass, since no key of a waiting message has an expiry.
pub async fn eviction(link: &mut Link, key: &str) -> Result<Option<String>, Error> {
    let policy = policy(link, key).await?.filter(|policy| policy.starts_with("allkeys"));
    Ok(policy.map(|policy| {
        format!(
            "Redis has `maxmemory-policy {}`, so when it is full it drops waiting messages unnoticed: \
             set it to `noeviction`",
            printable(&policy)
        )
    }))
}

/// Hosted servers and ACLs often deny one way of asking, or both.
async fn policy(link: &mut Link, key: &str) -> Result<Option<String>, Error> {
    let info: Option<String> = unless_refused(link.command(key, redis::cmd("INFO").arg("memory")).await)?;
    let info = info.unwrap_or_default();
    if let Some(policy) = info.lines().find_map(|line| line.strip_prefix("maxmemory_policy:")) {
        return Ok(Some(policy.to_owned()));
    }
    let reply = link.command(key, redis::cmd("CONFIG").arg("GET").arg("maxmemory-policy")).await;
    let pairs: Option<Vec<(String, String)>> = unless_refused(reply)?;
    Ok(pairs.and_then(|mut pairs| pairs.pop()).map(|(_, policy)| policy))
}

/// A stream that Feedmill can neither trim nor pause for.
pub async fn growth(link: &mut Link, key: &str, max_queued: u64) -> Result<Option<String>, Error> {
    let backlog = backlog::measure(link, key).await?;
    Ok((backlog.groups == 0 && backlog.entries > max_queued).then(|| {
        format!(
            "the stream `{key}` holds more than {max_queued} messages and has no consumer group, so it will \
             keep growing: read it with XREADGROUP, or remove what you have read with XTRIM MINID"
        )
    }))
}
