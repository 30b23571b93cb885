//! `quarantine`, `migrate`, `recover` and `copy-db`: work on the database as a whole.

use std::path::Path;

use feedmill_model::{Code, Error, Via};
use feedmill_store::{Audited, Location, Quarantined, Store, Transaction};

use super::exit::{CommandResult, Exit};
use super::open::{open_to_change, open_to_read};
use crate::config::Config;
use crate::terminal::{self, Output, counted};

pub async fn quarantined(config: &Config, output: Output) -> CommandResult {
    let (store, mut entries) = (open_to_read(config).await?, Vec::<Quarantined>::new());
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
            terminal::print_table(&rows)?;
        }
    }
    Ok(Exit::Success)
}

pub async fn dismiss_quarantined(config: &Config) -> CommandResult {
    let mut transaction = open_to_change(config).await?.transaction().await?;
    let dismissed = transaction.dismiss_quarantined().await?;
    commit_audited(config, transaction, "dismiss").await?;
    terminal::say(format!("dismissed {}", counted(dismissed as u64, "row")));
    Ok(Exit::Success)
}

pub async fn migrate(config: &Config) -> CommandResult {
    let store = match config.database {
        // A missing file is more likely a wrong path, but an empty PostgreSQL database was made for this.
        Location::Sqlite(_) => open_to_change(config).await?,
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
    let store = open_to_change(config).await?;
    let markers = feedmill_deliver::markers(&config.sink, &store, config.clock).await?;
    let mut transaction = store.transaction().await?;
    let feeds = transaction.recover(&markers).await?;
    commit_audited(config, transaction, "recover").await?;
    terminal::say(format!("the daemon will scan {} and send each whole", counted(feeds as u64, "feed")));
    Ok(Exit::Success)
}

pub async fn copy(config: &Config, target: &str) -> CommandResult {
    let target = Location::parse(target, Path::new(""))?;
    let source = open_to_read(config).await?;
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
