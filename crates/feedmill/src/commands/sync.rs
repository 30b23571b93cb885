//! Bringing the database's feeds and defaults in line with the config, in one transaction.

use feedmill_model::{Code, Error, Settings, Time};
use feedmill_store::{Feed, Origin, Sink, Store, Transaction};

use super::{Putter, Sender};
use crate::config::{Config, Feeds};

const BATCH: usize = 512;

/// Returns the edit, which takes effect once it is committed.
pub async fn sync(store: &Store, config: &Config, feeds: &Feeds) -> Result<Transaction, Error> {
    let mut transaction = store.transaction().await?;
    match (config.sink(), transaction.sink()) {
        (Sink::Stdout, Some(Sink::Redis)) => {
            return Err(Error::new(Code::WrongSink, "this database delivers to Redis, and no Redis is set")
                .at(config.database.to_string())
                .hint("set `url` under [sink] or FEEDMILL_SINK_URL, or use another database"));
        }
        (Sink::Redis, _) => transaction.deliver_to_redis().await?,
        (Sink::Stdout, _) => {}
    }

    let mut putter = Putter::new(Sender::ConfigFile, Time::now());
    // Run without its file, a database keeps the defaults that the file's feeds are read with.
    let has_file = config.sources.file.is_some();
    if has_file
        || config.defaults != Settings::default()
        || transaction.feeds_from(Origin::Config, 0).await?.is_empty()
    {
        putter.earlier_defaults = change_defaults(&mut transaction, &config.defaults).await?;
    }
    let mut unread = feeds.iter();
    while unread.len() > 0 {
        let batch = unread.by_ref().take(BATCH).collect();
        putter.put(&mut transaction, batch).await?.into_iter().collect::<Result<(), _>>()?;
    }
    if has_file {
        let is_dropped = |feed: &Feed| !feeds.contains(feed.id());
        reschedule(&mut transaction, &mut putter, Origin::Config, is_dropped, Origin::Unlisted).await?;
    }
    if putter.earlier_defaults.is_some() {
        reschedule(&mut transaction, &mut putter, Origin::Command, |_| true, Origin::Command).await?;
    }
    Ok(transaction)
}

/// An edit for a command that is not the daemon. It starts by storing the config file's defaults.
pub async fn transaction_with_defaults(store: &Store, config: &Config) -> Result<Transaction, Error> {
    let (mut transaction, mut putter) =
        (store.transaction().await?, Putter::new(Sender::ConfigFile, Time::now()));
    if config.sources.file.is_some() {
        putter.earlier_defaults = change_defaults(&mut transaction, &config.defaults).await?;
    }
    if putter.earlier_defaults.is_some() {
        for origin in [Origin::Config, Origin::Command] {
            reschedule(&mut transaction, &mut putter, origin, |_| true, origin).await?;
        }
    }
    Ok(transaction)
}

/// Returns the earlier defaults if they differ.
async fn change_defaults(
    transaction: &mut Transaction,
    defaults: &Settings,
) -> Result<Option<Settings>, Error> {
    let earlier = transaction.defaults().clone();
    if earlier == *defaults {
        return Ok(None);
    }
    transaction.set_defaults(defaults).await.map(|()| Some(earlier))
}

async fn reschedule(
    transaction: &mut Transaction,
    putter: &mut Putter,
    from: Origin,
    is_chosen: impl Fn(&Feed) -> bool,
    to: Origin,
) -> Result<(), Error> {
    let mut after = 0;
    loop {
        let mut feeds = transaction.feeds_from(from, after).await?;
        let Some(last) = feeds.last() else { return Ok(()) };
        after = last.no;
        feeds.retain(&is_chosen);
        putter.reschedule(transaction, &feeds, to).await?;
    }
}
