//! Brings the database's feeds and defaults in line with the configuration.

use feedmill_model::{Code, Defaults, Error, Settings, Time};
use feedmill_store::{Feed, Location, Origin, Sink, Store, Transaction};

use super::apply::unknown_feed;
use super::feed_list::FeedList;
use super::put::{Actor, FeedUpserter};

const BATCH: usize = 512;

/// What the configuration says about feeds.
#[derive(Clone, Copy)]
pub struct Configured<'a> {
    /// The database, for errors that are about it.
    pub database: &'a Location,
    /// Where messages go.
    pub sink: Sink,
    /// The `[defaults]`, from the file or from variables, and the file's profiles.
    pub defaults: &'a Defaults,
    /// The feeds of the config file, or `None` if there is no such file.
    pub file: Option<&'a FeedList>,
}

impl Configured<'_> {
    /// Stores the sink, the defaults and the file's feeds, as the daemon does when it starts or reloads. Nothing
    /// takes effect until the returned transaction is committed.
    pub async fn sync(self, store: &Store, now: Time) -> Result<Transaction, Error> {
        let mut transaction = store.transaction().await?;
        match (self.sink, transaction.sink()) {
            (Sink::Stdout, Some(Sink::Redis)) => {
                return Err(Error::new(
                    Code::WrongSink,
                    "this database delivers to Redis, and no Redis is set",
                )
                .at(self.database.to_string())
                .hint("set `url` under [sink] or FEEDMILL_SINK_URL, or use another database"));
            }
            (Sink::Redis, _) => transaction.deliver_to_redis().await?,
            (Sink::Stdout, _) => {}
        }

        let mut upserter = FeedUpserter::new(Actor::ConfigFile, now);
        // A daemon that runs without the config file keeps the defaults that the file's feeds are read with.
        if self.file.is_some()
            || *self.defaults != Defaults::default()
            || transaction.feeds_from(Origin::Config, 0).await?.is_empty()
        {
            let profiles =
                if self.file.is_some() { &self.defaults.profiles } else { &transaction.defaults().profiles };
            let defaults = Defaults { settings: self.defaults.settings.clone(), profiles: profiles.clone() };
            upserter.earlier_defaults = change_defaults(&mut transaction, &defaults).await?;
        }
        if let Some(feeds) = self.file {
            let mut unread = feeds.iter();
            while unread.len() > 0 {
                let batch = unread.by_ref().take(BATCH).collect();
                upserter.put(&mut transaction, batch).await?.into_iter().collect::<Result<(), _>>()?;
            }
            let is_dropped = |feed: &Feed| !feeds.contains(feed.id());
            reschedule(&mut transaction, &mut upserter, Origin::Config, is_dropped, Origin::Unlisted).await?;
        }
        if upserter.earlier_defaults.is_some() {
            reschedule(&mut transaction, &mut upserter, Origin::Command, |_| true, Origin::Command).await?;
        }
        transaction.index_feeds().await?;
        Ok(transaction)
    }

    /// Begins a transaction for a command-line command, and stores the config file's defaults in it first.
    pub async fn transaction(self, store: &Store, now: Time) -> Result<Transaction, Error> {
        let (mut transaction, mut upserter) =
            (store.transaction().await?, FeedUpserter::new(Actor::ConfigFile, now));
        if self.file.is_some() {
            upserter.earlier_defaults = change_defaults(&mut transaction, self.defaults).await?;
        }
        if upserter.earlier_defaults.is_some() {
            for origin in [Origin::Config, Origin::Command] {
                reschedule(&mut transaction, &mut upserter, origin, |_| true, origin).await?;
            }
        }
        Ok(transaction)
    }

    /// Stores the feed that `feedmill scan` is about to scan, and returns it with the uncommitted transaction.
    /// `listed` is the feed's origin, if it is a listed feed whose settings the command line left as they are.
    pub async fn store_for_scan(
        self,
        store: &Store,
        own: &Settings,
        listed: Option<Origin>,
        now: Time,
    ) -> Result<(Feed, Transaction), Error> {
        let mut transaction = self.transaction(store, now).await?;
        if listed != Some(Origin::Command) {
            let actor = if listed.is_some() { Actor::ConfigFile } else { Actor::OneScan };
            let results = FeedUpserter::new(actor, now).put(&mut transaction, vec![own.clone()]).await?;
            results.into_iter().collect::<Result<(), _>>()?;
        }
        let feed = transaction.feed(own.id()).await?.ok_or_else(|| unknown_feed(own.id()))?;
        Ok((feed, transaction))
    }
}

/// Returns the earlier defaults if they differ.
async fn change_defaults(
    transaction: &mut Transaction,
    defaults: &Defaults,
) -> Result<Option<Defaults>, Error> {
    let earlier = transaction.defaults().clone();
    if earlier == *defaults && !transaction.has_damaged_defaults() {
        return Ok(None);
    }
    transaction.set_defaults(defaults).await.map(|()| Some(earlier))
}

async fn reschedule(
    transaction: &mut Transaction,
    upserter: &mut FeedUpserter,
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
        upserter.reschedule(transaction, &feeds, to).await?;
    }
}
