//! Counting a stream's unacknowledged entries, and trimming the acknowledged ones.

use feedmill_model::Error;

use crate::connection::RedisClient;

const SCRIPT: &str = include_str!("backlog.lua");

pub struct StreamBacklog {
    pub entries: u64,
    pub groups: u64,
    /// The number of entries that the slowest consumer group has not acknowledged.
    pub waiting: u64,
    /// The group's name and the id of the pending entry at which trimming stops, if it stops at one.
    pub oldest_pending: Option<(Vec<u8>, String)>,
}

pub async fn measure(client: &mut RedisClient, key: &str) -> Result<StreamBacklog, Error> {
    let (entries, groups, waiting, oldest_pending) =
        client.repeatable_command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key)).await?;
    Ok(StreamBacklog { entries, groups, waiting, oldest_pending })
}

pub async fn trim(client: &mut RedisClient, key: &str) -> Result<(), Error> {
    Ok(client.repeatable_command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key).arg("trim")).await?)
}
