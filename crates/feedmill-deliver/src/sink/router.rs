//! Applies the `[[routes]]` to the rows that wait in the outbox.

use feedmill_model::{Error, Event, FeedStats, Message, Route, RouteFacts, Time};
use feedmill_queue::{SinkConfig, route_job};
use feedmill_store::{Courier, Destination, SINK_QUEUE, Store};

use crate::PendingStats;

pub struct Router {
    /// Each route with its job.
    routes: Vec<(Route, Option<String>)>,
    sink_queue: String,
    /// Differs whenever a row could be routed differently. It is empty without routes.
    text: String,
    stats: PendingStats,
}

impl Router {
    pub fn new(config: &SinkConfig, stats: PendingStats) -> Router {
        let sink_queue = config.queue_name().to_owned();
        let text = if config.routes.is_empty() {
            String::new()
        } else {
            format!("{sink_queue} {:?}", config.routes)
        };
        Router {
            routes: config.routes.iter().map(|route| (route.clone(), route_job(route))).collect(),
            sink_queue,
            text,
            stats,
        }
    }

    /// Takes back what other routes have done to the rows that are not numbered yet.
    pub async fn adopt(&self, store: &Store) -> Result<(), Error> {
        store.outbox().adopt_routes(&self.text).await
    }

    /// Routes the new rows, oldest first. Returns whether a `window.finished` is left, because it must follow messages
    /// that wait for another queue.
    pub async fn route(&self, store: &Store, now: Time) -> Result<bool, Error> {
        let mut after = 0;
        let mut is_holding = false;
        while !self.routes.is_empty() {
            let rows = store.outbox().unrouted(after).await?;
            let Some((last, _)) = rows.last() else { break };
            let mut routed = Vec::with_capacity(rows.len());
            for (no, facts) in &rows {
                match self.destination_of(facts) {
                    Destination::Queue(queue, _)
                        if facts.kind == "window.finished"
                            && store.outbox().window_waits(*no, queue).await? =>
                    {
                        is_holding = true;
                    }
                    destination => routed.push((*no, destination)),
                }
            }
            after = *last;
            if !routed.is_empty() && !store.outbox().route(&self.text, &routed, now).await? {
                self.adopt(store).await?;
                after = 0;
            }
        }
        Ok(is_holding)
    }

    fn destination_of(&self, facts: &RouteFacts) -> Destination<'_> {
        // A damaged row has no type, and goes to the sink so that no route can drop it.
        match self.routes.iter().find(|(route, _)| !facts.kind.is_empty() && route.matches(facts)) {
            Some((route, _)) if route.drop => Destination::Dropped,
            Some((route, job)) => {
                Destination::Queue(route.queue.as_ref().unwrap_or(&self.sink_queue), job.as_deref())
            }
            None => Destination::Queue(&self.sink_queue, None),
        }
    }
}

impl Courier for Router {
    fn routes(&self) -> &str {
        &self.text
    }

    fn destination(&self, message: &Message) -> Destination<'_> {
        if self.routes.is_empty() {
            return Destination::Queue(SINK_QUEUE, None);
        }
        let facts = RouteFacts {
            kind: message.kind.to_owned(),
            reason: if let Event::Changes { reason, .. } = message.event { Some(reason) } else { None },
            feed: message.feed.clone(),
            profile: message.profile.clone(),
        };
        match self.destination_of(&facts) {
            Destination::Queue(queue, job) if queue == self.sink_queue => Destination::Queue(SINK_QUEUE, job),
            destination => destination,
        }
    }

    fn scanned(&self, stats: FeedStats) {
        self.stats.set(stats);
    }
}
