//! The Redis sink, whose queues take turns, so that one that is full, busy or broken holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Clock, Code, Error};
use feedmill_queue::{Queue, SinkConfig};
use feedmill_store::{Handover, LeaderRole, Node, OutboxRow, SINK_QUEUE, Store};
use tokio::time::Instant;

use super::router::Router;
use super::sender::QueueSender;
use super::step::Step;
use crate::PendingStats;

/// How often the relay looks for what a process with other routes has left in the outbox.
const ADOPT_INTERVAL: Duration = Duration::from_secs(10);
/// How long a queue that has failed is left alone, if there are others.
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub struct RedisSink {
    config: SinkConfig,
    clock: Clock,
    router: Arc<Router>,
    /// Each queue, with its error and when that was if it is failing. The sink's is last.
    queues: Vec<(QueueSender, Option<(Error, Instant)>)>,
    adopted_at: Option<Instant>,
}

impl RedisSink {
    pub fn new(
        config: &SinkConfig,
        store: &Store,
        stats: PendingStats,
        clock: Clock,
    ) -> Result<RedisSink, Error> {
        let sender = |name: &str| {
            let settings = config.for_queue(name);
            let id = store.database_id();
            let (queue, numbered_as) = match name == config.queue_name() {
                true => (Queue::new(&settings, id, clock)?, SINK_QUEUE),
                false => (Queue::of_route(&settings, id, clock)?, name),
            };
            let routed_to = if config.routes.is_empty() { SINK_QUEUE } else { name };
            Ok((QueueSender::new(queue, numbered_as, Some(routed_to), settings.max_queued), None))
        };
        let queues = config.queue_names().into_iter().rev().map(sender).collect::<Result<_, Error>>()?;
        Ok(RedisSink {
            config: config.clone(),
            clock,
            router: Arc::new(Router::new(config, stats)),
            queues,
            adopted_at: None,
        })
    }

    /// The queue of `[sink]`, as opposed to those of routes.
    pub fn own_queue(&mut self) -> &mut Queue {
        &mut self.queues.last_mut().expect("the sink has a queue").0.queue
    }

    /// The queues that are not failing.
    pub fn working_queues(&mut self) -> impl Iterator<Item = &mut Queue> {
        self.queues.iter_mut().filter(|(_, failure)| failure.is_none()).map(|(sender, _)| &mut sender.queue)
    }

    /// Why one of several queues takes no messages.
    pub fn queue_error(&self) -> Option<&Error> {
        self.queues.iter().find_map(|(_, failure)| Some(&failure.as_ref()?.0))
    }

    /// Delivers the next few megabytes to each queue. It is safe to repeat after any error, and to drop part-way.
    pub async fn step(&mut self, node: &Node) -> Result<Step, Error> {
        let store = node.store();
        let now = self.clock.now();
        if !self.queues.iter().all(|(sender, _)| sender.is_sending())
            && !node.roles().take(LeaderRole::Relay).await?
        {
            for (sender, failure) in &mut self.queues {
                sender.step_down();
                *failure = None;
            }
            self.adopted_at = None;
            return Ok(Step::NotLeader);
        }
        if self.adopted_at.is_none_or(|at| at.elapsed() > ADOPT_INTERVAL) {
            self.adopt(store).await?;
        }
        // Markers are stored before routing, or a `window.finished` would wait for rows that Redis already has.
        for (sender, _) in &mut self.queues {
            sender.store_marker(store).await?;
        }
        let is_holding = self.router.route(store, now).await?;
        let mut sent = None;
        let mut is_waiting = is_holding;
        let is_alone = self.queues.len() == 1;
        for (sender, failure) in &mut self.queues {
            if failure.as_ref().is_some_and(|(_, at)| at.elapsed() < RETRY_DELAY) {
                is_waiting = true;
                continue;
            }
            *failure = None;
            match sender.step(store, now).await {
                Ok(Step::Sent(messages)) => *sent.get_or_insert(0) += messages,
                Ok(step) => is_waiting |= step == Step::Full,
                Err(error) if is_alone || error.code != Code::Redis => return Err(error),
                Err(error) => (*failure, is_waiting) = (Some((error, Instant::now())), true),
            }
        }
        Ok(sent.map_or(if is_waiting { Step::Full } else { Step::Idle }, Step::Sent))
    }

    /// Pushes rows that commits have handed over. Returns how many messages it sent.
    pub async fn push_handed(&mut self, mut rows: Vec<(String, OutboxRow)>) -> Result<u64, Error> {
        let is_alone = self.queues.len() == 1;
        let mut sent = 0;
        for (sender, failure) in &mut self.queues {
            let own = rows.extract_if(.., |(queue, _)| *queue == sender.name).map(|(_, row)| row).collect();
            match sender.push_handed(own).await {
                Ok(messages) => sent += messages,
                Err(error) if is_alone || error.code != Code::Redis => return Err(error),
                Err(error) => *failure = Some((error, Instant::now())),
            }
        }
        Ok(sent)
    }

    /// Lets commits hand over as much as the queues have room for. Returns whether every queue is ready for that.
    pub fn offer(&self, handover: &Handover) -> bool {
        let rooms = self.queues.iter().filter_map(|(sender, _)| Some((sender.name.clone(), sender.room()?)));
        let rooms = BTreeMap::from_iter(rooms);
        let is_ready = rooms.len() == self.queues.len();
        if is_ready {
            handover.open(Arc::clone(&self.router) as _, rooms)
        } else {
            handover.close()
        }
        is_ready
    }

    /// Puts this process's routes in force, and takes on the queues of earlier ones for as long as they have rows.
    async fn adopt(&mut self, store: &Store) -> Result<(), Error> {
        self.router.adopt(store).await?;
        for name in store.outbox().queues_in_use().await? {
            if self.queues.iter().all(|(sender, _)| sender.name != name) {
                let queue = Queue::of_route(&self.config.for_queue(&name), store.database_id(), self.clock)?;
                // It may have no worker any more, and gets only the few rows that were numbered for it.
                self.queues.insert(0, (QueueSender::new(queue, &name, None, u64::MAX), None));
            }
        }
        self.adopted_at = Some(Instant::now());
        Ok(())
    }
}

/// Reads the marker of each queue of the config, with the name under which its messages are numbered.
pub async fn markers(config: &SinkConfig, store: &Store, clock: Clock) -> Result<Vec<(String, u64)>, Error> {
    let mut sink = RedisSink::new(config, store, PendingStats::default(), clock)?;
    let mut markers = Vec::new();
    sink.adopt(store).await?;
    for (sender, _) in sink.queues.iter_mut().rev() {
        markers.push((sender.name.clone(), sender.queue.marker().await?));
    }
    Ok(markers)
}
