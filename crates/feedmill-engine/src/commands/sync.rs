//! Brings the database's feeds and defaults in line with the configuration.

use feedmill_model::{Code, Defaults, Error, Principal, Settings, Time, Via};
use feedmill_store::{Location, Origin, Sink, Store, StoredFeed, Transaction};

use super::defaults::change_defaults;
use super::feed_list::FeedList;
use super::put::FeedUpserter;
use super::refusals::unknown_feed;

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
    /// The system user who runs this process.
    pub user: &'a str,
}

impl Configured<'_> {
    /// Stores the sink, the defaults and the file's feeds, as the daemon does when it starts or reloads. Nothing
    /// takes effect until the returned transaction is committed.
    pub async fn sync(self, store: &Store, now: Time) -> Result<Transaction, Error> {
        let mut transaction = store.transaction().await?;
        transaction.end_overrides(now).await?;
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

        let file = self.principal(Via::Reload);
        let mut upserter = FeedUpserter::new(&file, Origin::Config, now);
        let stored = transaction.defaults().clone();
        // A daemon that runs without the config file keeps the defaults that the file's feeds are read with.
        let keeps_stored = self.file.is_none()
            && *self.defaults == Defaults::default()
            && !transaction.feeds_from(Origin::Config, 0).await?.is_empty();
        let defaults = match self.file {
            Some(_) => self.defaults.clone(),
            None if keeps_stored => stored,
            None => Defaults { settings: self.defaults.settings.clone(), ..stored },
        };
        if !(keeps_stored && transaction.has_damaged_defaults()) {
            upserter.earlier_defaults = change_defaults(&mut transaction, &defaults, &file, now).await?;
        }
        if let Some(feeds) = self.file {
            let mut unread = feeds.iter();
            // The supplements come last, since a primary may be anywhere in the file.
            let mut supplements = Vec::new();
            while unread.len() > 0 {
                let (later, batch): (Vec<_>, _) =
                    unread.by_ref().take(BATCH).partition(|it| it.primary.is_some());
                supplements.extend(later);
                upserter.put_all(&mut transaction, batch).await??;
            }
            upserter.put_all(&mut transaction, supplements).await??;
            let is_dropped = |feed: &StoredFeed| !feeds.contains(feed.id());
            reschedule(&mut transaction, &mut upserter, Origin::Config, is_dropped, Origin::Unlisted).await?;
        }
        if upserter.earlier_defaults.is_some() {
            reschedule(&mut transaction, &mut upserter, Origin::Command, |_| true, Origin::Command).await?;
        }
        Ok(transaction)
    }

    /// Begins a transaction for a command-line command, and stores the config file's defaults in it first.
    pub async fn transaction(self, store: &Store, now: Time) -> Result<Transaction, Error> {
        let mut transaction = store.transaction().await?;
        let file = self.principal(Via::Reload);
        let mut upserter = FeedUpserter::new(&file, Origin::Config, now);
        if self.file.is_some() || !transaction.has_damaged_defaults() {
            let defaults = if self.file.is_some() { self.defaults } else { transaction.defaults() }.clone();
            upserter.earlier_defaults = change_defaults(&mut transaction, &defaults, &file, now).await?;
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
    ) -> Result<(StoredFeed, Transaction), Error> {
        let mut transaction = self.transaction(store, now).await?;
        transaction.end_overrides(now).await?;
        // The feed's primary, or its supplements, may be in the config file and not stored yet.
        let related = self.file.map(|file| file.related_to(own)).unwrap_or_default();
        let file = self.principal(Via::Reload);
        let (supplements, primaries) = related.into_iter().partition(|it| it.primary.is_some());
        let mut of_file = FeedUpserter::new(&file, Origin::Config, now);
        of_file.put_all(&mut transaction, primaries).await??;
        if listed != Some(Origin::Command) {
            let by = self.principal(if listed.is_some() { Via::Reload } else { Via::Cli });
            let mut upserter = FeedUpserter::new(&by, listed.unwrap_or(Origin::Unlisted), now);
            upserter.put_all(&mut transaction, vec![own.clone()]).await??;
        }
        of_file.put_all(&mut transaction, supplements).await??;
        let feed = transaction.feed(own.id()).await?.ok_or_else(|| unknown_feed(own.id()))?;
        Ok((feed, transaction))
    }

    /// This process's user as the sender of a command.
    pub fn principal(self, via: Via) -> Principal {
        Principal::admin(via, Some(self.user.to_owned()))
    }
}

async fn reschedule(
    transaction: &mut Transaction,
    upserter: &mut FeedUpserter<'_>,
    from: Origin,
    is_chosen: impl Fn(&StoredFeed) -> bool,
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
