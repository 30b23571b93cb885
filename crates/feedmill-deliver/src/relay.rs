//! The delivery loop, which is the same for every sink and for both the daemon and the command line.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Clock, Code, Error};
use feedmill_queue::SinkConfig;
use feedmill_store::{Handover, Node, Sink};
use tokio::time::{Instant, sleep};

use crate::PendingStats;
use crate::sink::{Format, RedisSink, StdoutSink, Step};

/// How long a flush waits without any progress.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);
const FLUSH_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Moves messages from the outbox to one sink.
pub struct Relay {
    node: Node,
    clock: Clock,
    sink: AnySink,
    stats: PendingStats,
    stats_error: Option<Error>,
    handover: Option<Arc<Handover>>,
}

enum AnySink {
    Redis(Box<RedisSink>),
    Stdout(StdoutSink),
}

impl Relay {
    /// A relay to the Redis that `config` names, which also gets `stats`. If it names none, the relay prints in
    /// `format`. This does not connect.
    pub fn new(
        node: Node,
        config: &SinkConfig,
        format: Format,
        stats: PendingStats,
        clock: Clock,
    ) -> Result<Relay, Error> {
        let sink = match config.is_redis() {
            true => AnySink::Redis(Box::new(RedisSink::new(config, node.store(), stats.clone(), clock)?)),
            false => AnySink::Stdout(StdoutSink { format }),
        };
        Ok(Relay { node, clock, sink, stats, stats_error: None, handover: None })
    }

    /// Takes the rows of this process's commits from `handover` whenever nothing older waits.
    #[must_use]
    pub fn with_handover(self, handover: &Arc<Handover>) -> Relay {
        Relay { handover: Some(Arc::clone(handover)), ..self }
    }

    /// Delivers the next few megabytes. It is safe to repeat after any error.
    pub async fn step(&mut self) -> Result<Step, Error> {
        let handed = self.push_handed().await?;
        let step = match &mut self.sink {
            AnySink::Redis(sink) => sink.step(&self.node).await,
            AnySink::Stdout(sink) => sink.step(&self.node, self.clock.now()).await,
        };
        self.offer();
        Ok(match step? {
            Step::Sent(messages) => Step::Sent(handed + messages),
            _ if handed > 0 => Step::Sent(handed),
            step => step,
        })
    }

    /// Delivers only what commits have handed over, which takes no statement. Returns how many messages that was,
    /// and whether a whole [`step`](Self::step) is needed for the rest.
    pub async fn step_handed(&mut self) -> Result<(u64, bool), Error> {
        let sent = self.push_handed().await?;
        Ok((sent, !self.offer()))
    }

    async fn push_handed(&mut self) -> Result<u64, Error> {
        let AnySink::Redis(sink) = &mut self.sink else { return Ok(0) };
        let rows = self.handover.as_ref().map(|handover| handover.take()).unwrap_or_default();
        // The stats go first, so that an app that is told of a scan finds them there.
        self.stats_error = self.stats.write(sink.own_queue()).await.err();
        let sent = sink.push_handed(rows).await;
        sent.inspect_err(|_| _ = self.offer())
    }

    fn offer(&self) -> bool {
        match (&self.sink, &self.handover) {
            (AnySink::Redis(sink), Some(handover)) => sink.offer(handover),
            _ => false,
        }
    }

    /// Why the last step could not write the stats hashes. That does not hold back any message.
    pub fn stats_error(&self) -> Option<&Error> {
        self.stats_error.as_ref()
    }

    /// Why one of several queues takes no messages. That is no error of a step, since the others go on.
    pub fn queue_error(&self) -> Option<&Error> {
        match &self.sink {
            AnySink::Redis(sink) => sink.queue_error(),
            AnySink::Stdout(_) => None,
        }
    }

    /// Returns once everything that is committed now has been delivered, by this process or another.
    pub async fn flush(&mut self) -> Result<(), Error> {
        let started = self.clock.now();
        let mut progress_at = Instant::now();
        let mut waiting = u64::MAX;
        loop {
            let step = self.step().await?;
            let backlog = match (step, &self.sink) {
                (Step::Sent(_), _) => continue,
                (Step::Idle, _) | (_, AnySink::Stdout(_)) => break,
                (Step::Full | Step::NotLeader, AnySink::Redis(_)) => {
                    self.node.store().outbox().backlog(Sink::Redis).await?
                }
            };
            if let Some(error) = self.queue_error() {
                return Err(error.clone());
            }
            if backlog.oldest.is_none_or(|oldest| oldest > started) {
                break;
            }
            if std::mem::replace(&mut waiting, backlog.messages) > backlog.messages {
                progress_at = Instant::now();
            } else if progress_at.elapsed() > FLUSH_TIMEOUT {
                return Err(stuck(step, waiting));
            }
            sleep(FLUSH_POLL_INTERVAL).await;
        }
        self.trim().await
    }

    /// Checks that Redis answers, which the steps do not show while another process delivers.
    pub async fn ping(&mut self) -> Result<(), Error> {
        let AnySink::Redis(sink) = &mut self.sink else { return Ok(()) };
        sink.own_queue().marker().await.map(drop)
    }

    /// Removes the entries of a Redis stream that every consumer group has acknowledged.
    pub async fn trim(&mut self) -> Result<(), Error> {
        let AnySink::Redis(sink) = &mut self.sink else { return Ok(()) };
        for queue in Vec::from_iter(sink.working_queues()) {
            queue.trim().await?;
        }
        Ok(())
    }

    /// Whatever about the sink puts messages at risk, such as an eviction policy.
    pub async fn warnings(&mut self) -> Result<Vec<String>, Error> {
        let AnySink::Redis(sink) = &mut self.sink else { return Ok(Vec::new()) };
        let mut warnings = Vec::new();
        for queue in Vec::from_iter(sink.working_queues()) {
            warnings.extend(queue.warnings().await?);
        }
        warnings.sort_unstable();
        warnings.dedup();
        Ok(warnings)
    }
}

fn stuck(step: Step, waiting: u64) -> Error {
    let (cause, hint) = match step {
        Step::Full => ("the queue is at `max_queued`", "start the app's workers, or raise `max_queued`"),
        _ => ("the process that delivers is not getting through", "see the daemon's log"),
    };
    Error::new(Code::Redis, format!("{waiting} messages wait in the outbox, because {cause}")).hint(hint)
}
