//! What a scan may skip, decided from the feed's state before the download.

use std::time::Duration;

use feedmill_fetch::{Body, Validators, host};
use feedmill_model::{Settings, Time};
use feedmill_store::Feed;
use twox_hash::{XxHash3_64, XxHash3_128};

/// Some servers answer 304 forever, so validators are trusted for about this long.
const TRUST_VALIDATORS: Duration = Duration::from_secs(22 * 3600);
/// Added in part to each feed's trust, so that feeds added together do not download together.
const TRUST_SPREAD_SECONDS: u64 = 4 * 3600;
/// From this many failures on, every other scan of a moved feed tries its own URL again.
const DOUBT_MOVE_AFTER: u64 = 3;

#[derive(Clone)]
pub struct Plan {
    pub fingerprint: u64,
    pub validators: Validators,
    /// The hash of a body that need not be read again.
    pub known_body: Option<u128>,
    pub moved_to: Option<String>,
    had_moved: bool,
}

impl Plan {
    pub fn new(feed: &Feed, now: Time) -> Plan {
        let state = &feed.state;
        let fingerprint = fingerprint(&feed.settings);
        // Held keys are released only on the evidence of a body that is really read.
        let hold_ends = state.hold.as_ref().and_then(|hold| hold.release_at).is_some_and(|at| at <= now);
        let cache = state.cache.as_ref().filter(|cache| cache.fingerprint == fingerprint && !hold_ends);
        let trust = TRUST_VALIDATORS + Duration::from_secs(fingerprint % TRUST_SPREAD_SECONDS);
        let validators = match cache.filter(|cache| now.since(cache.downloaded_at) < trust) {
            Some(cache) => {
                Validators { etag: cache.etag.clone(), last_modified: cache.last_modified.clone() }
            }
            None => Validators::default(),
        };
        let errors = state.failing.as_ref().map_or(0, |failing| failing.scans);
        let doubts_move = errors >= DOUBT_MOVE_AFTER && errors % 2 == 1;
        let moved = state.moved.as_ref().filter(|moved| moved.from == feed.settings.url() && !doubts_move);
        Plan {
            fingerprint,
            validators,
            known_body: cache.map(|cache| cache.body_hash),
            moved_to: moved.map(|moved| moved.to.clone()),
            had_moved: state.moved.is_some(),
        }
    }

    /// Whether this body is known to be the one that the snapshot was made from.
    pub fn knows(&self, body: &Body) -> bool {
        body.hash.is_some_and(|hash| self.known_body == Some(body_hash(body, hash)))
    }
}

/// Makes a feed that has moved, or moved back, count against the limits of the host that it is now on.
pub fn follow_move(feed: &mut Feed, plan: &Plan) {
    match feed.state.moved.as_ref().filter(|moved| moved.from == feed.settings.url()) {
        Some(moved) => feed.host = host(&Settings { url: Some(moved.to.clone()), ..Settings::default() }),
        None if plan.had_moved => feed.host = host(&feed.settings),
        None => {}
    }
}

/// The same bytes can read differently under another declared charset or coding.
pub fn body_hash(body: &Body, hash: u128) -> u128 {
    let labels =
        [&body.content_type, &body.content_encoding].map(|label| label.as_deref().unwrap_or_default());
    hash ^ XxHash3_128::oneshot(labels.join("\n").as_bytes())
}

/// A hash of everything that decides what a download yields.
pub fn fingerprint(settings: &Settings) -> u64 {
    let deciding = Settings { id: None, every: None, max_every: None, meta: None, ..settings.clone() };
    let json = serde_json::to_vec(&deciding).expect("settings have only text keys");
    XxHash3_64::oneshot_with_seed(feedmill_diff::READER_VERSION.into(), &json)
}
