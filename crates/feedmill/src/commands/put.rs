//! Adding feeds and replacing their settings: who may, and when the feed is next due.

use std::collections::HashMap;
use std::time::Duration;

use feedmill_model::{Code, Error, Every, Settings, Time};
use feedmill_store::{Feed, Origin, Put, Transaction};

use crate::pipeline::fingerprint;

/// The gap between feeds that are added together, so that an import is no stampede.
const STAGGER: Duration = Duration::from_millis(6);

const MAX_META_BYTES: usize = 16 << 10;

/// Who puts a feed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    ConfigFile,
    /// A command from Redis or the HTTP API.
    App,
    /// `feedmill feeds`.
    Operator,
    /// `feedmill scan`.
    OneScan,
}

/// Every mistake in a feed's settings, defaults included.
pub fn check(settings: &Settings) -> Vec<Error> {
    let mut errors = feedmill_fetch::check(settings);
    errors.extend(feedmill_diff::ReadSpec::resolve(settings).err().unwrap_or_default());
    if serde_json::to_vec(&settings.meta).is_ok_and(|json| json.len() > MAX_META_BYTES) {
        let cause = format!("`meta`: it is over {MAX_META_BYTES} bytes, and every message repeats it");
        errors.push(Error::new(Code::BadSetting, cause).hint("keep only what finds the rest in the app"));
    }
    errors
}

/// Puts any number of feeds, a batch at a time.
pub struct Putter {
    sender: Sender,
    now: Time,
    staggered: u32,
    /// Set when the defaults have just changed, since that may call for a scan too.
    pub earlier_defaults: Option<Settings>,
}

impl Putter {
    pub fn new(sender: Sender, now: Time) -> Putter {
        Putter { sender, now, staggered: 0, earlier_defaults: None }
    }

    /// Gives a result for each feed, in order. Of two feeds with one id, the later wins.
    pub async fn put(
        &mut self,
        transaction: &mut Transaction,
        feeds: Vec<Settings>,
    ) -> Result<Vec<Result<(), Error>>, Error> {
        let stored = transaction.feeds(&feeds.iter().map(Settings::id).collect::<Vec<_>>()).await?;
        let stored: HashMap<_, _> = stored.iter().map(|feed| (feed.id(), feed)).collect();
        let (mut puts, mut results) = (Vec::new(), Vec::new());
        let mut places: HashMap<String, usize> = HashMap::new();
        for own in feeds {
            let (settings, stored) = (own.clone().or(transaction.defaults()), stored.get(own.id()).copied());
            let result = self.allow(&own, &settings, stored);
            if result.is_ok() {
                let place = *places.entry(own.id().to_owned()).or_insert(puts.len());
                puts.resize_with(puts.len().max(place + 1), || None);
                puts[place] = self.change(own, &settings, self.origin(), stored);
            }
            results.push(result);
        }
        transaction.put(puts.into_iter().flatten().collect()).await?;
        Ok(results)
    }

    /// Stores feeds again under `origin`, with the settings they have.
    pub async fn reschedule(
        &mut self,
        transaction: &mut Transaction,
        feeds: &[Feed],
        origin: Origin,
    ) -> Result<(), Error> {
        let change = |feed: &Feed| self.change(feed.own_settings.clone(), &feed.settings, origin, Some(feed));
        let puts = feeds.iter().filter_map(change).collect();
        transaction.put(puts).await
    }

    fn origin(&self) -> Origin {
        match self.sender {
            Sender::ConfigFile => Origin::Config,
            Sender::App | Sender::Operator => Origin::Command,
            Sender::OneScan => Origin::Unlisted,
        }
    }

    fn allow(&self, own: &Settings, settings: &Settings, stored: Option<&Feed>) -> Result<(), Error> {
        let id = own.id();
        let refuse = |cause: String, hint: &str| Err(Error::new(Code::NotAllowed, cause).hint(hint));
        match (self.sender, stored.map(|feed| feed.origin)) {
            (Sender::OneScan, Some(Origin::Config | Origin::Command)) => {
                let cause = format!("{id} is a listed feed, and a scan cannot change its source or settings");
                return refuse(
                    cause,
                    "scan it by its id alone, try the change with --dry-run, or use another --id",
                );
            }
            (Sender::App | Sender::Operator, Some(Origin::Config)) => {
                return refuse(format!("{id} is in the config file"), "change it there, and reload");
            }
            _ => {}
        }
        if self.sender == Sender::App
            && let Some(what) = reaches_this_machine(own)
        {
            return refuse(
                format!("a feed from a command cannot name {what}"),
                "put the feed in the config file",
            );
        }
        if let Some(error) = check(settings).into_iter().next() {
            return Err(error);
        }
        let identity = stored.and_then(|feed| feed.state.identity.as_ref());
        if settings.rekey != Some(true)
            && let Some(known) = identity.filter(|known| {
                feedmill_diff::ReadSpec::resolve(settings).is_ok_and(|read| read.changes_identity(known))
            })
        {
            let key = if known.key.is_empty() {
                "their guid".to_owned()
            } else {
                format!("`{}`", known.key.join("`, `"))
            };
            let record =
                known.record.as_ref().map(|record| format!(" in each `{record}`")).unwrap_or_default();
            let cause =
                format!("these settings change what identifies the records of {id}, which is {key}{record}");
            return Err(Error::new(Code::RekeyRequired, cause)
                .hint("set `rekey` to start the feed afresh, which sends every record as added"));
        }
        Ok(())
    }

    /// None if there is nothing to store, so that a repeated `put` disturbs no running scan.
    fn change(
        &mut self,
        own: Settings,
        settings: &Settings,
        origin: Origin,
        stored: Option<&Feed>,
    ) -> Option<Put> {
        let earlier = stored.map(|feed| match &self.earlier_defaults {
            Some(defaults) => feed.own_settings.clone().or(defaults),
            None => feed.settings.clone(),
        });
        if stored.is_some_and(|feed| feed.origin == origin && feed.own_settings == own)
            && earlier.as_ref() == Some(settings)
        {
            return None;
        }
        let reads_the_same = earlier.is_some_and(|earlier| fingerprint(&earlier) == fingerprint(settings));
        let due_at = match (settings.every(), stored.and_then(|feed| feed.due_at)) {
            _ if origin == Origin::Unlisted => None,
            (Every::Never, _) => None,
            (Every::Interval(every), Some(due_at)) if reads_the_same => {
                let within = every.mul_f64(fastrand::f64());
                Some(if due_at <= self.now + every { due_at } else { self.now + within })
            }
            (Every::Interval(every), _) => {
                let wait = (STAGGER * self.staggered).as_millis() % every.as_millis().max(1);
                self.staggered += 1;
                Some(self.now + Duration::from_millis(wait as u64))
            }
        };
        Some(Put { host: feedmill_fetch::host(settings), settings: own, origin, due_at })
    }
}

fn reaches_this_machine(own: &Settings) -> Option<&'static str> {
    let texts = [&own.url, &own.username, &own.password].into_iter().flatten();
    let mut texts = texts.chain(own.headers.iter().flat_map(|headers| headers.values()));
    if texts.any(|text| text.split_once("${").is_some_and(|(_, rest)| rest.contains('}'))) {
        Some("an environment variable")
    } else if own.url.is_some() && (!own.is_remote() || own.url().starts_with("file:")) {
        Some("a local file")
    } else {
        own.proxy.as_ref().map(|_| "a proxy")
    }
}
