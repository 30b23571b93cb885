//! Opens the database for a command. These functions never create one, and only a command that changes it migrates it.

use std::time::Duration;

use feedmill_engine::commands::unknown_feed;
use feedmill_model::{Code, Error};
use feedmill_store::{Store, StoredFeed};

use crate::config::Config;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn open_to_read(config: &Config) -> Result<Store, Error> {
    Store::open_existing(&config.database).await?.ok_or_else(|| no_database(config))
}

pub async fn open_to_change(config: &Config) -> Result<Store, Error> {
    Store::open_existing_to_change(&config.database).await?.ok_or_else(|| no_database(config))
}

/// For a command about one feed, a missing database means that the feed is unknown.
pub async fn open_to_read_feed(config: &Config, id: &str) -> Result<Store, Error> {
    Store::open_existing(&config.database).await?.ok_or_else(|| no_feed(config, id))
}

pub async fn open_to_change_feed(config: &Config, id: &str) -> Result<Store, Error> {
    Store::open_existing_to_change(&config.database).await?.ok_or_else(|| no_feed(config, id))
}

pub async fn read_feed(config: &Config, id: &str) -> Result<(Store, StoredFeed), Error> {
    let store = open_to_read_feed(config, id).await?;
    let feed = store.feeds().find(id).await?.ok_or_else(|| no_feed(config, id))?;
    Ok((store, feed))
}

/// Closes the database at the end of a command, unless it does not answer.
pub async fn close(store: &Store) {
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, store.close()).await;
}

fn no_database(config: &Config) -> Error {
    Error::new(Code::Database, "there is no database")
        .at(config.database.to_string())
        .hint("name it with --config or --db")
}

fn no_feed(config: &Config, id: &str) -> Error {
    unknown_feed(id).at(config.database.to_string())
}
