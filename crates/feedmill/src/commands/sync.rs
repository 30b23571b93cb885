//! Bringing the database's feeds and defaults in line with the config, in one transaction.

use feedmill_model::{Code, Failure, Settings, Time};
use feedmill_store::{Edit, Feed, Origin, Sink, Store};

use super::{Putter, Sender};
use crate::config::{Config, Feeds};

const BATCH: usize = 512;

/// Returns the edit, which takes effect once it is committed.
pub async fn sync(store: &Store, config: &Config, feeds: &Feeds) -> Result<Edit, Failure> {
    let mut edit = store.edit().await?;
    match (config.sink(), edit.sink()) {
        (Sink::Stdout, Some(Sink::Redis)) => {
            return Err(Failure::new(
                Code::WrongSink,
                "this database delivers to Redis, and no Redis is set",
            )
            .at(config.database.to_string())
            .hint("set `url` under [sink] or FEEDMILL_SINK_URL, or use another database"));
        }
        (Sink::Redis, _) => edit.deliver_to_redis().await?,
        (Sink::Stdout, _) => {}
    }

    let mut putter = Putter::new(Sender::ConfigFile, Time::now());
    // Run without its file, a database keeps the defaults that the file's feeds are read with.
    let has_file = config.sources.file.is_some();
    if has_file
        || config.defaults != Settings::default()
        || edit.feeds_from(Origin::Config, 0).await?.is_empty()
    {
        putter.earlier_defaults = change_defaults(&mut edit, &config.defaults).await?;
    }
    let mut unread = feeds.iter();
    while unread.len() > 0 {
        let batch = unread.by_ref().take(BATCH).collect();
        putter.put(&mut edit, batch).await?.into_iter().collect::<Result<(), _>>()?;
    }
    if has_file {
        let is_dropped = |feed: &Feed| !feeds.contains(feed.id());
        reschedule(&mut edit, &mut putter, Origin::Config, is_dropped, Origin::Unlisted).await?;
    }
    if putter.earlier_defaults.is_some() {
        reschedule(&mut edit, &mut putter, Origin::Command, |_| true, Origin::Command).await?;
    }
    Ok(edit)
}

/// An edit for a command that is not the daemon. It starts by storing the config file's defaults.
pub async fn edit_with_defaults(store: &Store, config: &Config) -> Result<Edit, Failure> {
    let (mut edit, mut putter) = (store.edit().await?, Putter::new(Sender::ConfigFile, Time::now()));
    if config.sources.file.is_some() {
        putter.earlier_defaults = change_defaults(&mut edit, &config.defaults).await?;
    }
    if putter.earlier_defaults.is_some() {
        for origin in [Origin::Config, Origin::Command] {
            reschedule(&mut edit, &mut putter, origin, |_| true, origin).await?;
        }
    }
    Ok(edit)
}

/// Returns the earlier defaults if they differ.
async fn change_defaults(edit: &mut Edit, defaults: &Settings) -> Result<Option<Settings>, Failure> {
    let earlier = edit.defaults().clone();
    if earlier == *defaults {
        return Ok(None);
    }
    edit.set_defaults(defaults).await.map(|()| Some(earlier))
}

async fn reschedule(
    edit: &mut Edit,
    putter: &mut Putter,
    from: Origin,
    is_chosen: impl Fn(&Feed) -> bool,
    to: Origin,
) -> Result<(), Failure> {
    let mut after = 0;
    loop {
        let mut feeds = edit.feeds_from(from, after).await?;
        let Some(last) = feeds.last() else { return Ok(()) };
        after = last.no;
        feeds.retain(&is_chosen);
        putter.reschedule(edit, &feeds, to).await?;
    }
}
