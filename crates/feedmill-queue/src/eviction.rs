//! Whether Redis may drop waiting messages when it is full. Nothing would notice that, since the marker may stay.

use std::collections::HashMap;
use std::time::Duration;

use feedmill_model::{Code, Error, printable};
use tokio::time::Instant;

use crate::connection::{RedisClient, unless_refused};

/// How long a server that hides its policy is not asked again. Each refusal adds to its ACL log.
const HIDDEN_INTERVAL: Duration = Duration::from_secs(60);

const HINT: &str = "set `maxmemory-policy noeviction`, or use a Redis that is not a cache; \
                    `allow_eviction = true` under [sink] accepts the risk";

/// What a server's settings mean for waiting messages.
pub enum Eviction {
    /// The `volatile-*` policies count too, because they evict only keys with an expiry, and no message has one.
    Never,
    /// The server has this `allkeys-*` policy, but no `maxmemory` at which it would apply.
    WithoutLimit(String),
    /// The server has this `allkeys-*` policy, and may fill up.
    WhenFull(String),
    /// The server does not tell.
    Hidden,
}

impl Eviction {
    /// Why no message may be pushed, if that is so.
    pub fn error(&self) -> Option<Error> {
        let Eviction::WhenFull(policy) = self else { return None };
        Some(Error::new(Code::Redis, drops_messages(policy)).hint(HINT))
    }

    pub fn warning(&self) -> Option<String> {
        match self {
            Eviction::Never => None,
            Eviction::WithoutLimit(policy) => Some(format!(
                "Redis has `maxmemory-policy {policy}`, so delivery will stop if it is given a `maxmemory`: {HINT}"
            )),
            Eviction::WhenFull(policy) => Some(format!("{}: {HINT}", drops_messages(policy))),
            Eviction::Hidden => Some(
                "Redis does not tell its `maxmemory-policy`, and an `allkeys-*` policy would drop waiting messages \
                 unnoticed: let this user run INFO, or check the policy and set `allow_eviction = true` under [sink]"
                    .to_owned(),
            ),
        }
    }
}

fn drops_messages(policy: &str) -> String {
    format!("Redis has `maxmemory-policy {policy}`, so when it is full it drops waiting messages unnoticed")
}

/// Asks for the policy anew each time, since an operator or a failover may change it at any moment.
#[derive(Default)]
pub struct PolicyReader {
    hidden_at: Option<Instant>,
}

impl PolicyReader {
    /// Reads the settings of the server that holds `key`.
    pub async fn read(&mut self, client: &mut RedisClient, key: &str) -> Result<Eviction, Error> {
        if self.hidden_at.is_some_and(|at| at.elapsed() < HIDDEN_INTERVAL) {
            return Ok(Eviction::Hidden);
        }
        let Some(Settings { policy, limit }) = settings(client, key).await? else {
            self.hidden_at = Some(Instant::now());
            return Ok(Eviction::Hidden);
        };
        let policy = printable(&policy).to_string();
        Ok(match limit.as_deref() {
            _ if !policy.starts_with("allkeys") => Eviction::Never,
            Some("0") => Eviction::WithoutLimit(policy),
            // A server that names a policy and no limit may still have one.
            _ => Eviction::WhenFull(policy),
        })
    }
}

struct Settings {
    policy: String,
    limit: Option<String>,
}

/// Tries `INFO`, and then `CONFIG GET`. Hosted servers and ACLs often deny one or both.
async fn settings(client: &mut RedisClient, key: &str) -> Result<Option<Settings>, Error> {
    let info: Option<String> =
        unless_refused(client.repeatable_command(key, redis::cmd("INFO").arg("memory")).await)?;
    let info = info.unwrap_or_default();
    let field = |name: &str| info.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    if let Some(policy) = field("maxmemory_policy:") {
        return Ok(Some(Settings { policy, limit: field("maxmemory:") }));
    }
    let reply = client.repeatable_command(key, redis::cmd("CONFIG").arg("GET").arg("maxmemory*")).await;
    let mut config: HashMap<String, String> = unless_refused(reply)?.unwrap_or_default();
    Ok(config.remove("maxmemory-policy").map(|policy| Settings { policy, limit: config.remove("maxmemory") }))
}
