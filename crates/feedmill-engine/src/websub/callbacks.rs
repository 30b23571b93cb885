//! What a hub's calls to a subscription's callback mean.

use std::time::Duration;

use feedmill_model::{Code, Error, MaskedUrl, Time, clip, printable};
use feedmill_store::{Store, Subscription};
use serde::Deserialize;

use super::requests::DAY;

/// The bounds of a lease as it is noted. A shorter one would keep us renewing, and a longer one may be forgotten.
const SHORTEST_LEASE: Duration = Duration::from_secs(2);
const LONGEST_LEASE: Duration = Duration::from_secs(30 * 24 * 3600);
/// After a burst of this many notices, a feed is scanned at most once in each `NOTICE_INTERVAL`.
const NOTICE_BURST: u32 = 5;
const NOTICE_INTERVAL: Duration = Duration::from_secs(20);

/// The query with which a hub verifies a request, or denies one.
#[derive(Deserialize)]
pub struct Verification {
    #[serde(rename = "hub.mode")]
    mode: String,
    #[serde(rename = "hub.topic")]
    topic: String,
    #[serde(rename = "hub.challenge")]
    challenge: Option<String>,
    #[serde(rename = "hub.lease_seconds")]
    lease_seconds: Option<String>,
    #[serde(rename = "hub.reason")]
    reason: Option<String>,
}

/// Acts on the calls for one subscription.
pub struct Callbacks<'a> {
    /// Where it is stored.
    pub store: &'a Store,
    /// The subscription that the callback's token names.
    pub subscription: Subscription,
}

impl Callbacks<'_> {
    /// Returns the body of the answer, or `None` if the hub asks about something that is not wanted.
    pub async fn verify(&self, query: Verification, now: Time) -> Result<Option<String>, Error> {
        let Callbacks { store, subscription } = self;
        let address = |topic: &str| MaskedUrl::from(topic).address();
        if address(&query.topic) != address(&subscription.link.topic) {
            return Ok(None);
        }
        match (query.mode.as_str(), subscription.wanted_by.is_some(), query.challenge) {
            ("subscribe", true, Some(challenge)) => {
                let lease = query
                    .lease_seconds
                    .and_then(|seconds| seconds.parse().ok())
                    .map_or(DAY, Duration::from_secs);
                let lease = lease.clamp(SHORTEST_LEASE, LONGEST_LEASE);
                // The rest of the lease leaves time for several tries.
                store.subscriptions().start_lease(subscription, now + lease, now + lease * 2 / 3).await?;
                Ok(Some(challenge))
            }
            ("unsubscribe", false, Some(challenge)) => {
                store.subscriptions().end_lease(subscription, now + DAY, None).await.map(|()| Some(challenge))
            }
            ("denied", ..) => {
                let reason = query.reason.map(|reason| format!(": {}", printable(&clip(&reason, 200))));
                let denial = Error::new(
                    Code::NotAllowed,
                    format!("the hub has denied the subscription{}", reason.unwrap_or_default()),
                )
                .hint("the feed is polled as usual, and the hub is asked again in a day");
                store
                    .subscriptions()
                    .end_lease(subscription, now + DAY, Some(&denial))
                    .await
                    .map(|()| Some(String::new()))
            }
            _ => Ok(None),
        }
    }

    /// Whether a notice would change nothing, because the scan for an earlier one is still to come.
    pub fn is_covered(&self, now: Time) -> bool {
        self.subscription.scan_at > now
    }

    /// Schedules a scan for a notice whose signature is valid.
    pub async fn noticed(&self, now: Time) -> Result<(), Error> {
        let calm_at = self.subscription.calm_at.max(now) + NOTICE_INTERVAL;
        let scan_at = now.max(calm_at - NOTICE_INTERVAL * NOTICE_BURST);
        self.store.subscriptions().schedule_scan(&self.subscription, scan_at, calm_at, now).await
    }
}
