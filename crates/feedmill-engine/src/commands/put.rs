//! Adds feeds and replaces their settings. It decides who may do that, and when the feed is next due.

use std::collections::HashMap;

use feedmill_diff::ReadSpec;
use feedmill_model::{
    Affects, Code, Defaults, Error, Event, Every, Fix, Hint, Message, Patch, Permission, Principal, Settings,
    Time, hint, random,
};
use feedmill_store::{Audited, Hidden, Origin, Put, Replaces, Sink, StoredFeed, Transaction};

use super::audit::settings_changed;
use super::refusals::{Applied, refuse_local_resources};
use super::supplements;
use crate::spec::{differ_in, fingerprint, first_error};
use crate::{FeedSpec, timing};

/// Adds or replaces any number of feeds, a batch at a time.
pub struct FeedUpserter<'a> {
    by: &'a Principal,
    /// The origin that the feeds get.
    origin: Origin,
    /// What the audit log calls each change.
    pub(super) op: &'static str,
    now: Time,
    /// How many feeds have been made due, whose first scans start one after the other.
    staggered: u32,
    /// The defaults from before they were changed, if they just were, since that may make a feed due too.
    pub(super) earlier_defaults: Option<Defaults>,
}

impl<'a> FeedUpserter<'a> {
    /// An upserter that checks each feed against what `by` may do, and stores it under `origin`.
    pub fn new(by: &'a Principal, origin: Origin, now: Time) -> FeedUpserter<'a> {
        FeedUpserter { by, origin, op: "put", now, staggered: 0, earlier_defaults: None }
    }

    /// Counts the due times of further feeds from `now`, so that those of a long import do not start out late.
    pub fn advance_to(&mut self, now: Time) {
        self.now = now;
    }

    /// Whether a feed that was stored is new or is read differently, and so is due for a scan.
    pub(super) fn has_made_due(&self) -> bool {
        self.staggered > 0
    }

    /// Stores the feeds that are allowed, and returns a result for each in order. Of two with one id, the
    /// later is kept.
    pub async fn put(
        &mut self,
        transaction: &mut Transaction,
        feeds: Vec<Settings>,
    ) -> Result<Vec<Result<(), Error>>, Error> {
        // A supplement is checked against its primary, which may come later in the list.
        let last: HashMap<_, _> =
            feeds.iter().map(|feed| (feed.id().to_owned(), feed.primary.is_some())).collect();
        let (later, first): (Vec<_>, Vec<_>) =
            feeds.into_iter().enumerate().partition(|(_, it)| it.primary.is_some());
        let (positions, first): (Vec<_>, Vec<_>) = first.into_iter().unzip();
        let mut results = vec![Ok(()); positions.len() + later.len()];
        for (position, result) in positions.into_iter().zip(self.put_together(transaction, first).await?) {
            results[position] = result;
        }
        for (position, own) in later.into_iter().filter(|(_, own)| last[own.id()]) {
            results[position] = self.put_supplement(transaction, own).await?;
        }
        Ok(results)
    }

    /// Like [`put`](Self::put), for a caller that needs only the first refusal.
    pub(super) async fn put_all(&mut self, transaction: &mut Transaction, feeds: Vec<Settings>) -> Applied {
        Ok(self.put(transaction, feeds).await?.into_iter().collect())
    }

    async fn put_supplement(&mut self, transaction: &mut Transaction, own: Settings) -> Applied {
        let settings = transaction.defaults().apply_known(own.clone(), self.origin.author());
        let primary = match supplements::primary_of(transaction, &settings).await? {
            Ok(primary) => primary,
            Err(error) => return Ok(Err(error)),
        };
        let had_primary =
            transaction.feed(settings.id()).await?.is_some_and(|feed| feed.settings.primary.is_some());
        let result = self.put_together(transaction, vec![own]).await?.into_iter().collect::<Result<(), _>>();
        if let Some(feed) = transaction.feed(settings.id()).await?.filter(|_| result.is_ok()) {
            supplements::attach(transaction, &feed, &primary, had_primary, self.now).await?;
        }
        Ok(result)
    }

    async fn put_together(
        &mut self,
        transaction: &mut Transaction,
        feeds: Vec<Settings>,
    ) -> Result<Vec<Result<(), Error>>, Error> {
        if feeds.is_empty() {
            return Ok(Vec::new());
        }
        let stored = transaction.feeds(&feeds.iter().map(Settings::id).collect::<Vec<_>>()).await?;
        let stored: HashMap<_, _> = stored.iter().map(|feed| (feed.id(), feed)).collect();
        let mut puts = Vec::new();
        let mut results = Vec::new();
        let mut places: HashMap<String, usize> = HashMap::new();
        let mut wanted = Vec::new();
        for mut own in feeds {
            let settings = transaction.defaults().apply(own.clone(), self.origin.author());
            let stored = stored.get(own.id()).copied();
            let allowed = settings.and_then(|settings| Ok((self.allow(&own, &settings, stored)?, settings)));
            results.push(allowed.as_ref().map(drop).map_err(Error::clone));
            let Ok((is_rekey, mut settings)) = allowed else { continue };
            if let Some(feed) = stored {
                if feed.faults.damage.is_some() {
                    transaction.repair(feed, self.now).await?;
                }
                if feed.origin == Origin::Unlisted && self.origin != Origin::Unlisted {
                    transaction.show_again(feed.no, Hidden::Unlisted).await?;
                }
                if feed.rekey_used && (is_rekey || settings.rekey != Some(true)) {
                    transaction.renew_rekey(feed.no, &own).await?;
                } else if feed.rekey_used {
                    (own.rekey, settings.rekey) = (None, None);
                }
                if settings.url().template().is_some() {
                    transaction.conceal_moves(feed, settings.url()).await?;
                }
                if feed.settings.primary.is_some() && settings.primary.is_none() {
                    supplements::detach(transaction, feed).await?;
                }
                if feed.settings.url().is_upload() && !settings.url().is_upload() {
                    transaction.discard_uploads(feed.no).await?;
                }
                wanted.push(feed.no);
            }
            let place = *places.entry(own.id().to_owned()).or_insert(puts.len());
            puts.resize_with(puts.len().max(place + 1), || None);
            puts[place] = self.change(own, &settings, self.origin, stored);
        }
        transaction.cancel_deletions(&wanted).await?;
        let has_variables = |feed: &&StoredFeed| {
            feed.settings.url().template().is_some() && feed.faults.unset_variable.is_none()
        };
        let with_variables = stored.values().copied().filter(has_variables).map(|stored| &stored.feed);
        transaction.index_again(&Vec::from_iter(with_variables)).await?;
        let puts: Vec<_> = puts.into_iter().flatten().collect();
        for Put { settings, .. } in &puts {
            let stored = stored.get(settings.id());
            if stored.is_none_or(|feed| feed.own_settings != *settings || feed.origin != self.origin) {
                let before = stored.map(|feed| &feed.own_settings);
                let changed = settings_changed(self.op, settings.id(), before, Some(settings));
                transaction.audit(changed, self.by, self.now).await?;
            }
        }
        transaction.put(puts, self.now).await?;
        Ok(results)
    }

    /// Stores feeds again under `origin`, with the settings they have.
    pub(super) async fn reschedule(
        &mut self,
        transaction: &mut Transaction,
        feeds: &[StoredFeed],
        origin: Origin,
    ) -> Result<(), Error> {
        for feed in feeds.iter().filter(|feed| origin != Origin::Unlisted && feed.faults.damage.is_none()) {
            check_profile(transaction.defaults(), feed)?;
        }
        for feed in feeds.iter().filter(|feed| feed.origin != origin && feed.faults.damage.is_none()) {
            transaction.audit(Audited::new("unlist", Some(feed.id())), self.by, self.now).await?;
            announce_unlisted(transaction, feed, self.now).await?;
            // A supplement that is no longer scanned must not leave its values in its primary.
            transaction.detach(feed).await?;
        }
        let change =
            |feed: &StoredFeed| self.change(feed.own_settings.clone(), &feed.settings, origin, Some(feed));
        // The settings of a damaged feed are not known, and storing it again would overwrite them.
        let puts = feeds.iter().filter(|feed| feed.faults.damage.is_none()).filter_map(change).collect();
        transaction.put(puts, self.now).await
    }

    /// Fails if the settings may not be stored. Otherwise it returns whether they start the feed afresh.
    fn allow(&self, own: &Settings, settings: &Settings, stored: Option<&StoredFeed>) -> Result<bool, Error> {
        let id = own.id();
        self.by.authorize(Permission::Administer, Some(id))?;
        let refuse = |cause: String, hint: &str| Err(Error::new(Code::NotAllowed, cause).hint(hint));
        match (self.origin, stored.map(|feed| feed.origin)) {
            (Origin::Unlisted, Some(Origin::Config | Origin::Command)) => {
                let cause = format!("{id} is a listed feed, and a scan cannot change its source or settings");
                return refuse(
                    cause,
                    "scan it by its id alone, try the change with --dry-run, or use another --id",
                );
            }
            (Origin::Command, Some(Origin::Config)) => {
                return refuse(format!("{id} is in the config file"), "change it there, and reload");
            }
            _ => {}
        }
        if self.by.via.is_remote() {
            refuse_local_resources(own)?;
        }
        // A default proxy may come from a variable that only the daemon has, and was checked there.
        let proxy =
            settings.proxy.clone().filter(|proxy| proxy.template().is_none() || !proxy.expose().is_empty());
        let spec = FeedSpec::resolve_or_first_error(Settings { proxy, ..settings.clone() })?;
        let identity = stored.and_then(|feed| feed.reading.identity.as_ref());
        let read = spec.read()?;
        let Some(known) = identity.filter(|known| read.changes_identity(known)) else { return Ok(false) };
        // A `rekey` that was left in the config file says nothing about a later change, while one in a command does.
        let is_repeated = own.rekey == Some(true) && self.origin != Origin::Config;
        let is_used_up = stored.is_some_and(|feed| feed.rekey_used) && !is_repeated;
        let hint: Hint = match settings.rekey {
            Some(true) if !is_used_up => return Ok(true),
            Some(true) => {
                "`rekey` is used up: take it out and reload, and then set it together with this change".into()
            }
            _ => {
                let fix = Fix::new("rekey", true);
                hint!("set {fix} to start the feed afresh, which sends every record as added", fix)
            }
        };
        let key = if known.key.is_empty() {
            "their guid".to_owned()
        } else {
            format!("`{}`", known.key.join("`, `"))
        };
        let record = known.record.as_ref().map(|record| format!(" in each `{record}`")).unwrap_or_default();
        let cause =
            format!("these settings change what identifies the records of {id}, which is {key}{record}");
        Err(Error::new(Code::RekeyRequired, cause).hint(hint))
    }

    /// What to store for a feed. It is `None` if nothing differs, so that a repeated `put` disturbs no
    /// running scan.
    fn change(
        &mut self,
        own: Settings,
        settings: &Settings,
        origin: Origin,
        stored: Option<&StoredFeed>,
    ) -> Option<Put> {
        let stored = stored.filter(|feed| feed.faults.damage.is_none());
        let earlier = stored.map(|feed| match &self.earlier_defaults {
            Some(defaults) => defaults.apply_known(feed.own_settings.clone(), feed.origin.author()),
            None => Settings::clone(&feed.settings),
        });
        let host = settings.url().host();
        // The stored settings name a variable and not its value, so only the host shows that its value has changed.
        let has_new_host =
            stored.is_some_and(|feed| feed.state.moved.is_none() && feed.host != host && !host.is_empty());
        let same = stored.zip(earlier).filter(|_| !has_new_host);
        if same.as_ref().is_some_and(|(feed, earlier)| {
            feed.origin == origin && feed.own_settings == own && earlier == settings
        }) {
            return None;
        }
        let same = same.filter(|(_, earlier)| fingerprint(earlier) == fingerprint(settings));
        // A longer `timeout` may be just what a failing feed needs, so that one is tried at once.
        let is_retried = same.as_ref().is_some_and(|(feed, earlier)| {
            feed.failure().is_some() && differ_in(Affects::Transfer, earlier, settings)
        });
        let replaces = match &same {
            Some((feed, _)) if feed.origin != origin || is_retried => Replaces::Source,
            Some((_, earlier)) if differ_in(Affects::Schedule, earlier, settings) => Replaces::Schedule,
            Some(_) => Replaces::Nothing,
            None => Replaces::Source,
        };
        let scheduled =
            same.filter(|_| !is_retried).and_then(|(feed, _)| Some((feed, feed.schedule.due_at?)));
        let due_at = match (settings.every(), scheduled) {
            _ if origin == Origin::Unlisted => None,
            (Every::Never, _) => None,
            // Its first scan is that of its first upload.
            _ if settings.url().is_upload()
                && stored.is_none_or(|it| !it.settings.url().is_upload() || it.state.last.is_none()) =>
            {
                None
            }
            (Every::Interval(every), Some((feed, due_at))) => {
                // A scan that is running, or that its node has not stored yet, has used up the due time.
                let is_served = feed.activity.is_claimed
                    || due_at <= self.now && feed.state.last.is_some() && !feed.is_late(self.now);
                let is_kept = due_at <= self.now + every && !(is_served && replaces == Replaces::Schedule);
                Some(if is_kept { due_at } else { timing::at_phase(own.id(), every, self.now) })
            }
            (Every::Interval(every), None) => {
                self.staggered += 1;
                Some(timing::first_due(own.id(), every, self.staggered - 1, self.now))
            }
        };
        Some(Put { host, settings: own, origin, due_at, replaces })
    }
}

/// A feed's own settings with a patch applied. Those of a damaged feed are not known, so they cannot be patched.
pub(super) fn patched(feed: &StoredFeed, patch: &Patch) -> Result<Settings, Error> {
    feed.faults.damage.as_deref().cloned().map_or_else(|| patch.apply(&feed.own_settings), Err)
}

/// Tells the app that a feed has left the config file, so that its records will no longer be kept up to date.
async fn announce_unlisted(transaction: &mut Transaction, feed: &StoredFeed, now: Time) -> Result<(), Error> {
    let version = transaction.take_version(feed.no, now).await?;
    let message =
        Message::new(Event::FeedUnlisted {}, now, random()).about(feed.id(), version, Some(&feed.settings));
    let sink = feed.sink.unwrap_or(Sink::Stdout);
    // The daemon prints no message of an unlisted feed, so this one is stored without the feed's number.
    transaction.add_message(sink, Some(feed.no).filter(|_| sink == Sink::Redis), message).await?;
    transaction.hide(feed.no, Hidden::Unlisted).await
}

/// Fails if a feed's profile is gone, or no longer fits the feed. Its records would otherwise change their shape.
fn check_profile(defaults: &Defaults, feed: &StoredFeed) -> Result<(), Error> {
    if feed.settings.profile.is_none() {
        return Ok(());
    }

    let settings = defaults.apply(feed.own_settings.clone(), feed.origin.author());
    let checked = settings.and_then(|it| ReadSpec::resolve(&it).map_err(first_error));
    let hint = "keep the profile as it was, or change or remove the feeds that use it first";
    checked.map(drop).map_err(|error| error.at(format!("the feed {}", feed.id())).hint(hint))
}
