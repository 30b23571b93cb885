//! Counting a stream's unacknowledged entries, and trimming the acknowledged ones.

use feedmill_model::Error;

use crate::connection::RedisClient;

const SCRIPT: &str = include_str!("backlog.lua");

pub struct StreamBacklog {
    pub entries: u64,
    pub groups: u64,
    /// The number of entries that the slowest consumer group has not acknowledged.
    pub waiting: u64,
}

pub async fn measure(client: &mut RedisClient, key: &str) -> Result<StreamBacklog, Error> {
    let (entries, groups, waiting) =
        client.command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key)).await?;
    Ok(StreamBacklog { entries, groups, waiting })
}

pub async fn trim(client: &mut RedisClient, key: &str) -> Result<(), Error> {
    Ok(client.command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key).arg("trim")).await?)
}
