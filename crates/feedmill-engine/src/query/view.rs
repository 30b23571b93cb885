//! A feed's state as people see it.

use std::time::Duration;

use feedmill_model::{
    Error, Every, GuardFinding, Guards, Hold, Identity, MaskedUrl, Mode, Problems, ScanHold, Settings, Span,
    Time,
};
use feedmill_store::{Feed, Origin, Scan, StoredFeed, Subscription};
use serde::Serialize;

use super::problems::add_merge_problems;

/// A feed counts as late once it has been due for this long without starting.
pub const LATE_AFTER: Duration = Duration::from_secs(10);

/// A feed without its secrets. docs/api.md describes its JSON.
#[derive(Serialize)]
pub struct FeedView {
    /// The feed's id.
    pub id: String,
    /// The source, masked.
    pub url: String,
    /// Who added the feed.
    pub origin: &'static str,
    /// The id of the feed that it supplements, if it does.
    pub primary: Option<String>,
    /// The first that applies of `paused`, `failing`, `held`, `late`, `new` and `ok`.
    pub status: &'static str,
    /// The target interval.
    pub every: Every,
    /// The interval that `max_every` has let it relax to.
    pub relaxed: Option<Span>,
    /// Whether routine scans are stopped.
    pub paused: bool,
    /// Whether a node has claimed the feed, as for a scan that takes more than a moment.
    pub scanning: bool,
    /// How many records the last scan counted, or how many the app has if the feed is held or has expired.
    pub records: u64,
    /// The version of the feed's latest message.
    pub version: i64,
    /// When the next routine scan is due.
    pub due_at: Option<Time>,
    /// When the last good scan started.
    pub good_at: Option<Time>,
    /// When the last scan that found a change started.
    pub changed_at: Option<Time>,
    /// The adopted permanent redirect, masked.
    pub moved_to: Option<String>,
    /// What identifies the feed's records.
    pub identity: Option<Identity>,
    /// The last scan.
    pub last: Option<Scan>,
    /// Why the feed's row cannot be read, or why its last scan failed or could not be committed.
    #[serde(rename = "failure")]
    pub error: Option<Error>,
    /// When the current series of failed scans began.
    pub failing_since: Option<Time>,
    /// The removals that the guard holds back.
    pub hold: Option<Hold>,
    /// The changes of single records that guards hold back.
    pub record_hold: Option<Hold>,
    /// Why guards hold the feed's scans.
    pub scan_hold: Option<ScanHoldView>,
    /// Whether no record has changed for `stale_after`.
    pub stale: bool,
    /// The problems of the last scan that read the feed.
    pub problems: Problems,
    /// When its lease at a WebSub hub ends, if it has one.
    pub subscribed_until: Option<Time>,
}

/// A feed's WebSub subscription.
#[derive(Serialize)]
pub struct SubscriptionView {
    /// The hub, masked.
    pub hub: String,
    /// Why the last request to it failed, or was denied.
    pub failure: Option<Error>,
}

impl From<Subscription> for SubscriptionView {
    fn from(subscription: Subscription) -> SubscriptionView {
        SubscriptionView {
            hub: MaskedUrl::from(subscription.link.hub).to_string(),
            failure: subscription.error,
        }
    }
}

/// A held scan, with the fields of `scan.held`.
#[derive(Serialize)]
pub struct ScanHoldView {
    /// What the latest scan tripped.
    pub findings: Vec<GuardFinding>,
    /// How many changes are held.
    pub changes: Option<u64>,
    /// When the hold began.
    pub since: Time,
    /// Whether a change of settings may have caused them.
    pub follows_settings: bool,
    /// When time releases the scan, if it can.
    pub release_at: Option<Time>,
    /// Whether every finding is approved, so that only the next good download is awaited.
    pub approved: bool,
    /// Whether every finding is rejected, and not approved since.
    pub rejected: bool,
}

impl From<&ScanHold> for ScanHoldView {
    fn from(hold: &ScanHold) -> ScanHoldView {
        let approved = hold.findings.iter().all(|held| held.approved);
        ScanHoldView {
            findings: hold.plain_findings(),
            changes: hold.changes,
            since: hold.since,
            follows_settings: hold.follows_settings,
            release_at: hold.release_at(),
            approved,
            rejected: hold.findings.iter().all(|held| held.rejected && !held.approved),
        }
    }
}

/// A feed's settings, with their secrets masked.
#[derive(Serialize)]
pub struct SettingsView {
    /// Those that were given for this feed.
    pub own: Settings,
    /// The same, with what its profile, the defaults and its shape add.
    pub effective: Settings,
}

impl From<StoredFeed> for SettingsView {
    fn from(feed: StoredFeed) -> SettingsView {
        let guards =
            feed.settings.guards(feed.reading.identity.as_ref().map_or(Mode::Full, |identity| identity.mode));
        let default_guards = (!guards.is_empty()).then_some(Guards(guards));
        let required = feed.settings.required();
        let settings = Settings::clone(&feed.settings);
        let effective = Settings { guards: default_guards.or(settings.guards), required, ..settings };
        SettingsView { own: feed.own_settings.masked(), effective: effective.masked() }
    }
}

impl FeedView {
    /// Describes a feed as it is at `now`.
    pub fn new(feed: StoredFeed, now: Time) -> FeedView {
        let error = feed.failure().cloned();
        let moved_to = feed.moved_to().map(ToString::to_string);
        let is_late = feed.is_late(now - LATE_AFTER);
        let mut problems = feed.reading.problems.clone();
        add_merge_problems(&feed, &mut problems);
        let StoredFeed { feed, reading, activity, .. } = feed;
        let Feed { settings, state, paused, schedule, origin, version, subscribed, .. } = feed;
        let is_held = state.hold.is_some() || state.scan_hold.is_some();
        let status = match () {
            () if paused => "paused",
            () if error.is_some() => "failing",
            () if is_held => "held",
            () if is_late => "late",
            () if state.last.is_none() => "new",
            () => "ok",
        };
        let stats = state.last.as_ref().map(|scan| scan.stats).unwrap_or_default();

        FeedView {
            id: settings.id().to_owned(),
            url: settings.url().to_string(),
            origin: origin.as_str(),
            primary: settings.primary.clone(),
            status,
            every: if origin == Origin::Unlisted { Every::Never } else { settings.every() },
            relaxed: state.relaxed,
            paused,
            scanning: activity.is_claimed,
            records: if state.is_expired() || is_held && stats.stored > 0 {
                stats.stored
            } else {
                stats.records
            },
            version,
            due_at: schedule.due_at.filter(|_| !paused),
            good_at: state.good_at,
            changed_at: state.changed_at,
            moved_to,
            identity: reading.identity.map(Identity::shown),
            last: state.last,
            failing_since: state.failing.as_ref().map(|failing| failing.since),
            error,
            hold: state.hold,
            record_hold: state.record_hold,
            scan_hold: state.scan_hold.as_ref().map(ScanHoldView::from),
            stale: state.stale,
            problems,
            subscribed_until: subscribed.map(|it| it.until).filter(|until| *until > now),
        }
    }
}
