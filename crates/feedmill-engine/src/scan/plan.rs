//! The plan stage: decides from the feed's state where to download it from, and what the scan may skip.

use std::time::Duration;

use feedmill_fetch::{HostKeys, Validators};
use feedmill_model::{Code, Identity, MaskedUrl, Mode, Settings, Time};
use feedmill_store::State;

use crate::spec::fingerprint;

/// How long validators are sent before the feed is downloaded without them, since some servers answer 304 forever.
const VALIDATOR_LIFETIME: Duration = Duration::from_secs(22 * 3600);
/// Each feed adds a share of this to that lifetime, so that feeds added together are not all downloaded together.
const LIFETIME_SPREAD_SECONDS: u64 = 4 * 3600;
/// After this many failed scans, every other scan of a moved feed tries its own URL again.
const RETRY_OWN_URL_AFTER: u64 = 3;

#[derive(Clone, Default)]
pub struct Plan {
    pub validators: Validators,
    /// The adopted permanent redirect to download from, in place of the feed's own URL.
    pub moved_to: Option<MaskedUrl>,
    /// `None` if the scan stores nothing, and so neither skips a body nor needs its hash.
    pub cache: Option<CachePlan>,
    /// How many records the snapshot has, which is a guide to the memory that the comparison needs.
    pub stored_records: u64,
    /// The stored identity, if the feed has pages.
    pub identity: Option<Box<Identity>>,
    /// Whether the walk of a rolling feed may stop at a page that has nothing new.
    pub may_stop_early: bool,
    /// Whether a feed without `pages` had several the last time, and so is walked at once.
    pub follows_links: bool,
    /// Whether every scan has failed as `truncated` for as long as `hold_for`.
    pub has_long_been_cut: bool,
    pub host_keys: HostKeys,
}

/// What a scan needs to skip a body that it has read before, and to let the next scan do so.
#[derive(Clone, Copy, Default)]
pub struct CachePlan {
    /// The fingerprint of the settings, without which the next scan cannot trust the cache.
    pub fingerprint: u64,
    /// The hash of the body that the snapshot was made from.
    pub body_hash: Option<u128>,
    /// The size of the last scan's body.
    pub body_bytes: Option<u64>,
}

impl Plan {
    /// Whether a feed's plan depends on its stored identity, which only that of a feed with pages does.
    pub fn needs_identity(settings: &Settings, state: &State) -> bool {
        state.revisit.has_pages || settings.page_rules().is_some() || settings.body.is_some()
    }

    /// The plan of a scan whose result is stored.
    pub fn new(settings: &Settings, state: &State, identity: Option<&Identity>, now: Time) -> Plan {
        let fingerprint = fingerprint(settings);
        // Time releases a change only if a body that is really read still makes it.
        let hold_ends = state.release_at().is_some_and(|at| at <= now);
        let must_read = hold_ends || state.scan_hold.as_ref().is_some_and(|hold| hold.changes.is_none());
        let lifetime = VALIDATOR_LIFETIME + Duration::from_secs(fingerprint % LIFETIME_SPREAD_SECONDS);
        let plan = Plan::unconditional(settings, state, identity);
        // Only a walk to the end finds the edits and withdrawals on the later pages of a rolling feed.
        let is_walk_due = plan.identity.as_ref().is_some_and(|identity| identity.mode == Mode::Rolling)
            && state.revisit.walked_at.is_none_or(|at| now.since(at) >= lifetime);
        let must_read = must_read || is_walk_due || state.revisit.second_look_at.is_some();
        let must_read = must_read || state.revisit.sale_changes_at.is_some_and(|at| at <= now);
        let cache = state.cache.as_ref().filter(|cache| cache.fingerprint == fingerprint && !must_read);
        let validators =
            match cache.filter(|cache| now.since(cache.downloaded_at) < lifetime && !plan.follows_links) {
                Some(cache) => Validators {
                    etag: cache.etag.clone(),
                    last_modified: cache.last_modified.clone(),
                    issuer: cache.issuer,
                },
                None => Validators::default(),
            };
        let body_bytes = state.last.as_ref().map(|scan| scan.stats.bytes);
        let cache = CachePlan { fingerprint, body_hash: cache.map(|cache| cache.body_hash), body_bytes };
        let has_long_been_cut = state.failing.as_ref().is_some_and(|failing| {
            let is_all_cut = failing.error.code == Code::Truncated && failing.repeats == failing.scans;
            is_all_cut && now.since(failing.since) >= settings.hold_for()
        });
        Plan { validators, cache: Some(cache), may_stop_early: !is_walk_due, has_long_been_cut, ..plan }
    }

    /// A plan that downloads from the same place as the next scan would, and always reads the body.
    pub fn unconditional(settings: &Settings, state: &State, identity: Option<&Identity>) -> Plan {
        let failed_scans = state.failing.as_ref().map_or(0, |failing| failing.scans);
        let retries_own_url = failed_scans >= RETRY_OWN_URL_AFTER && failed_scans % 2 == 1;
        let moved = state.moved.as_ref().filter(|moved| moved.is_from(settings.url()) && !retries_own_url);
        let is_full = settings.mode.or(identity.map(|it| it.mode)) == Some(Mode::Full);
        let follows_links = state.revisit.has_pages && settings.pages.is_none() && is_full;
        let has_pages = follows_links || settings.page_rules().is_some() || settings.body.is_some();
        Plan {
            moved_to: moved.map(|moved| moved.to.clone()),
            stored_records: state.last.as_ref().map_or(0, |scan| {
                (scan.stats.records + scan.stats.held).max(scan.stats.stored)
                    + scan.stats.filtered
                    + scan.stats.rejected
            }),
            identity: identity.filter(|_| has_pages).cloned().map(Box::new),
            may_stop_early: true,
            follows_links,
            host_keys: state.host_keys.clone(),
            ..Plan::default()
        }
    }
}
