//! Asks hubs to start, renew and end subscriptions.

use std::time::Duration;

use feedmill_model::{Clock, Error, MaskedUrl, Time, printable};
use feedmill_store::{Store, Subscription};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};

use crate::Backoff;
use crate::scan::Pipeline;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many requests one node has open at once. A few hubs serve most feeds, so this is also what a hub sees.
const CONCURRENCY: usize = 16;
/// The lease that is asked for, which is what the specification suggests to hubs.
const LEASE_SECONDS: &str = "864000";
/// The wait before a request that the hub has not verified is repeated. It doubles up to a day.
const FIRST_RETRY: Duration = Duration::from_secs(60);
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);

/// Sends the requests that are due. Every node may run one.
pub struct HubRequests<'a> {
    /// Where the subscriptions are.
    pub store: &'a Store,
    /// Its HTTP clients make the requests.
    pub pipeline: &'a Pipeline,
    /// The public address that callbacks are under.
    pub url: &'a MaskedUrl,
    /// The program's clock.
    pub clock: Clock,
}

impl HubRequests<'_> {
    /// Runs until it is dropped.
    pub async fn run(&self) {
        let mut backoff = Backoff::new("subscribing");
        let mut open = FuturesUnordered::new();
        let mut poll_at = Instant::now();
        loop {
            tokio::select! {
                Some(()) = open.next() => continue,
                () = sleep_until(poll_at), if open.len() <= CONCURRENCY / 2 => {}
            }
            let (now, room) = (self.clock.now(), CONCURRENCY - open.len());
            // The open requests go on meanwhile, since one of them may hold the connection that this needs.
            let mut taking =
                std::pin::pin!(
                    self.store.subscriptions().take_due(now, room as u64, move |it| retry_at(it, now))
                );
            let taken = loop {
                tokio::select! {
                    Some(()) = open.next() => {}
                    taken = &mut taking => break taken,
                }
            };
            poll_at = Instant::now()
                + match taken {
                    Ok(due) => {
                        backoff.succeeded();
                        let wait = if due.is_empty() { POLL_INTERVAL } else { Duration::ZERO };
                        open.extend(due.into_iter().map(|subscription| self.serve(subscription)));
                        wait
                    }
                    Err(error) => backoff.failed(&error),
                };
        }
    }

    /// If the database fails here, the subscription is just due again at its retry.
    async fn serve(&self, subscription: Subscription) {
        let subscriptions = self.store.subscriptions();
        let now = self.clock.now();
        if subscription.wanted_by.is_none() && subscription.expires_at.is_none_or(|at| at <= now) {
            let _ = subscriptions.end_lease(&subscription, now + DAY, None).await;
        } else if let Err(error) = self.ask(&subscription).await {
            let hub = MaskedUrl::from(subscription.link.hub.as_str());
            let feed = subscription.wanted_by.as_deref().map(printable);
            // A hub that is down has many feeds, so only a subscription's first failure is a warning.
            if subscription.error.is_none() {
                tracing::warn!(code = %error.code, feed = feed.as_deref(), hub = hub.host(), "not subscribed: {}", printable(&error.message));
            }
            let _ = subscriptions.note_failure(&subscription, &error.at(hub.to_string())).await;
        }
    }

    async fn ask(
        &self,
        Subscription { token, link, secret, wanted_by, .. }: &Subscription,
    ) -> Result<(), Error> {
        let callback = format!("{}/{token}", self.url.expose().trim_end_matches('/'));
        let mut fields = vec![("hub.callback", callback.as_str()), ("hub.topic", &link.topic)];
        match wanted_by {
            Some(_) => fields.extend([
                ("hub.mode", "subscribe"),
                ("hub.secret", secret.expose()),
                ("hub.lease_seconds", LEASE_SECONDS),
            ]),
            None => fields.push(("hub.mode", "unsubscribe")),
        }
        self.pipeline.fetcher.post_to_hub(&link.hub, &fields).await
    }
}

fn retry_at(subscription: &Subscription, now: Time) -> Time {
    now + FIRST_RETRY.saturating_mul(1 << subscription.attempts.min(16)).min(DAY)
}
