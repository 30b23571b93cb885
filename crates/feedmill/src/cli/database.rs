//! `quarantine`, `migrate`, `recover` and `copy-db`: work on the database as a whole.

use std::path::Path;

use feedmill_model::{Code, Error, Via};
use feedmill_store::{Audited, Location, Quarantined, Store, Transaction};

use super::exit::{CommandResult, Exit};
use crate::config::Config;
use crate::terminal::{self, Output, counted, table};

pub async fn quarantined(config: &Config, output: Output) -> CommandResult {
    let (store, mut entries) = (look(config).await?, Vec::<Quarantined>::new());
    loop {
        let page = store.quarantined(entries.last().map_or(0, |entry| entry.no), 1024).await?;
        if page.is_empty() {
            break;
        }
        entries.extend(page);
    }
    let row = |Quarantined { no, kind, feed, at, error }| {
        let (cause, hint) =
            error.map(|error| (error.message, error.hint.unwrap_or_default())).unwrap_or_default();
        [no.to_string(), kind, feed.unwrap_or_default(), at.to_string(), cause, hint]
    };
    match output {
        _ if entries.is_empty() => terminal::say("nothing is quarantined"),
        Output::Jsonl => terminal::print_json(entries)?,
        Output::Text => {
            let mut rows = vec![["NO", "KIND", "FEED", "FOUND", "CAUSE", "REPAIR"].map(String::from)];
            rows.extend(entries.into_iter().map(row));
            terminal::print(|out| table(&rows, out))?;
        }
    }
    Ok(Exit::Success)
}

pub async fn dismiss_quarantined(config: &Config) -> CommandResult {
    let mut transaction = open(config).await?.transaction().await?;
    let dismissed = transaction.dismiss_quarantined().await?;
    commit_audited(config, transaction, "dismiss").await?;
    terminal::say(format!("dismissed {}", counted(dismissed as u64, "row")));
    Ok(Exit::Success)
}

pub async fn migrate(config: &Config) -> CommandResult {
    let store = match config.database {
        // A missing file is more likely a wrong path, but an empty PostgreSQL database was made for this.
        Location::Sqlite(_) => open(config).await?,
        Location::Postgres(_) => Store::open(&config.database).await?,
    };
    store.close().await;
    terminal::say(format!("{} has this version's schema", config.database));
    Ok(Exit::Success)
}

pub async fn recover(config: &Config) -> CommandResult {
    if !config.sink.is_redis() {
        let error = Error::new(Code::BadConfig, "recovering needs the Redis that the database delivers to");
        return Err(error.hint("pass the daemon's --config").into());
    }
    let store = open(config).await?;
    let markers = feedmill_deliver::markers(&config.sink, &store, config.clock).await?;
    let mut transaction = store.transaction().await?;
    let feeds = transaction.recover(&markers).await?;
    commit_audited(config, transaction, "recover").await?;
    terminal::say(format!("the daemon will scan {} and send each whole", counted(feeds as u64, "feed")));
    Ok(Exit::Success)
}

pub async fn copy(config: &Config, target: &str) -> CommandResult {
    let target = Location::parse(target, Path::new(""))?;
    let source = look(config).await?;
    let copied = async {
        let store = Store::open(&target).await?;
        let copied = source.copy_to(&store).await;
        store.close().await;
        copied
    };
    let copied = copied.await;
    source.close().await;
    terminal::say(format!(
        "copied {} to {target}; set `database` to it, and use the old one no more",
        counted(copied?, "feed")
    ));
    Ok(Exit::Success)
}

async fn commit_audited(
    config: &Config,
    mut transaction: Transaction,
    op: &'static str,
) -> Result<(), Error> {
    let user = config.configured().principal(Via::Cli);
    transaction.audit(Audited::new(op, None), &user, config.clock.now()).await?;
    transaction.commit().await
}

/// Opens the database to change it, which migrates an older one.
pub async fn open(config: &Config) -> Result<Store, Error> {
    Store::open_existing_to_change(&config.database).await?.ok_or_else(|| no_database(config))
}

pub async fn look(config: &Config) -> Result<Store, Error> {
    Store::open_existing(&config.database).await?.ok_or_else(|| no_database(config))
}

fn no_database(config: &Config) -> Error {
    Error::new(Code::Database, "there is no database")
        .at(config.database.to_string())
        .hint("name it with --config or --db")
}
