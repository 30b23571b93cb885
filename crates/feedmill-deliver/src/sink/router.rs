//! Applies the `[[routes]]` to the rows that wait in the outbox.

use feedmill_model::{Error, Route, RouteFacts, Time};
use feedmill_queue::{SinkConfig, route_job};
use feedmill_store::{Destination, Store};

pub struct Router {
    /// Each route with its job.
    routes: Vec<(Route, Option<String>)>,
    sink_queue: String,
    /// Differs whenever a row could be routed differently. It is empty without routes.
    text: String,
}

impl Router {
    pub fn new(config: &SinkConfig) -> Router {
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
        }
    }

    /// Takes back what other routes have done to the rows that are not numbered yet.
    pub async fn adopt(&self, store: &Store) -> Result<(), Error> {
        store.adopt_routes(&self.text).await
    }

    /// Routes the new rows, oldest first. Returns whether a `window.finished` is left, because it must follow messages
    /// that wait for another queue.
    pub async fn route(&self, store: &Store, now: Time) -> Result<bool, Error> {
        let (mut after, mut is_holding) = (0, false);
        while !self.routes.is_empty() {
            let rows = store.unrouted(after).await?;
            let Some((last, _)) = rows.last() else { break };
            let mut routed = Vec::with_capacity(rows.len());
            for (no, facts) in &rows {
                match self.destination(facts) {
                    Destination::Queue(queue, _)
                        if facts.kind == "window.finished" && store.window_waits(*no, queue).await? =>
                    {
                        is_holding = true;
                    }
                    destination => routed.push((*no, destination)),
                }
            }
            after = *last;
            if !routed.is_empty() && !store.route(&self.text, &routed, now).await? {
                self.adopt(store).await?;
                after = 0;
            }
        }
        Ok(is_holding)
    }

    fn destination(&self, facts: &RouteFacts) -> Destination<'_> {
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
