//! `check`. Loading the config has already found its errors, so this only tries the servers.

use feedmill_model::{Code, Error};
use feedmill_queue::Queue;
use feedmill_store::{Location, Store};

use super::exit::{CommandResult, Errors, Exit};
use crate::config::Config;
use crate::terminal::{self, counted};

pub async fn check(config: &Config, connect: bool) -> CommandResult {
    let mut errors = Vec::new();
    if connect {
        errors.extend(try_database(config).await.err());
        if config.sink.is_redis() {
            errors.extend(try_redis(config).await.err());
        }
    }
    if !errors.is_empty() {
        return Err(Errors(errors));
    }
    let source =
        config.sources.file.as_ref().map_or("no config file".to_owned(), |file| file.display().to_string());
    let feeds = counted(config.feeds.iter().len() as u64, "feed");
    terminal::say(format!(
        "ok: {source}, {feeds}, database {}, sink {}",
        config.database,
        config.sink().as_str()
    ));
    Ok(Exit::Success)
}

/// Creates no SQLite file, which might then belong to the wrong user, and migrates nothing.
async fn try_database(config: &Config) -> Result<(), Error> {
    let store = match Store::open_existing(&config.database).await {
        // The daemon would start on it, so this is no error.
        Err(older) if older.code == Code::DatabaseOlder => {
            terminal::warn(&format!("{}; until then its feeds cannot be checked", older.message));
            older.hint.iter().for_each(|hint| terminal::hint(hint));
            return Ok(());
        }
        opened => opened?,
    };
    match (store, &config.database) {
        // This is what the daemon does when it starts. Dropping the transaction rolls it back.
        (Some(store), _) => config.configured().sync(&store, config.clock.now()).await.map(drop),
        (None, Location::Sqlite(path)) => {
            let absolute = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            let folder = absolute.ancestors().find(|folder| folder.is_dir()).unwrap_or(&absolute);
            tempfile::tempfile_in(folder).map(drop).map_err(|error| {
                Error::new(Code::Database, format!("the database cannot be created: {error}"))
                    .at(config.database.to_string())
                    .hint("choose a folder that this user may write to")
            })
        }
        (None, Location::Postgres(url)) => {
            Store::check_may_create_tables(url.expose()).await.map_err(|error| error.at(url.to_string()))
        }
    }
}

async fn try_redis(config: &Config) -> Result<(), Error> {
    let mut warnings = std::collections::BTreeSet::new();
    for name in config.sink.queue_names() {
        let mut queue = Queue::new(&config.sink.for_queue(name), "check", config.clock)?;
        queue.marker().await?;
        queue.queued().await?;
        queue.check_eviction().await?;
        warnings.extend(queue.warnings().await?);
    }
    warnings.iter().for_each(|warning| terminal::warn(warning));
    Ok(())
}
