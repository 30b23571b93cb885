//! What a stream's consumer groups have yet to acknowledge.

use feedmill_model::Error;

use crate::link::Link;

const SCRIPT: &str = include_str!("backlog.lua");

pub struct Backlog {
    pub entries: u64,
    pub groups: u64,
    /// For the slowest group.
    pub waiting: u64,
}

pub async fn measure(link: &mut Link, key: &str) -> Result<Backlog, Error> {
    let (entries, groups, waiting) =
        link.command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key)).await?;
    Ok(Backlog { entries, groups, waiting })
}

pub async fn trim(link: &mut Link, key: &str) -> Result<(), Error> {
    Ok(link.command(key, redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key).arg("trim")).await?)
}
