//! How many messages wait in the outbox for each queue.

use std::collections::BTreeMap;

use feedmill_model::Error;
use feedmill_queue::SinkConfig;
use feedmill_store::{Backlog, SINK_QUEUE, Sink, Store};

/// The backlog of each queue of the config, and of any other that has one, by name.
pub async fn backlogs(config: &SinkConfig, store: &Store) -> Result<BTreeMap<String, Backlog>, Error> {
    let mut all: BTreeMap<_, _> =
        config.queue_names().into_iter().map(|name| (name.to_owned(), Backlog::default())).collect();
    for (name, backlog) in
        store.outbox().backlogs(if config.is_redis() { Sink::Redis } else { Sink::Stdout }).await?
    {
        let sum =
            all.entry(if name == SINK_QUEUE { config.queue_name().to_owned() } else { name }).or_default();
        *sum = [*sum, backlog].into_iter().sum();
    }
    Ok(all)
}
