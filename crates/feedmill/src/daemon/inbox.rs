//! The task that takes the app's commands from Redis. They leave Redis only once they are committed.

use std::sync::Arc;
use std::time::Duration;

use feedmill_engine::commands::InspectRequest;
use feedmill_engine::{Backoff, commands};
use feedmill_model::{Code, Command, Error, Principal, Via};
use feedmill_queue::{Inbox, Received};
use feedmill_store::LeaderRole;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::inspector::Turn;
use super::state::Daemon;

/// How often a node asks for the role of taking commands while another node has it.
const ROLE_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// While this many inspections are unanswered, further commands stay in Redis.
const MAX_INSPECTIONS: usize = 1024;

pub struct CommandReader {
    daemon: Arc<Daemon>,
    inbox: Inbox,
    /// The commands that are committed and may still be in Redis. They are removed before any more are read.
    applied: Vec<Received>,
    /// The inspections that have been accepted and have not started.
    inspections: Vec<InspectRequest>,
}

enum Taken {
    Commands,
    Nothing,
    NotLeader,
}

impl CommandReader {
    pub fn new(daemon: &Arc<Daemon>) -> Result<CommandReader, Error> {
        Ok(CommandReader {
            daemon: Arc::clone(daemon),
            inbox: Inbox::new(&daemon.config.sink)?,
            applied: Vec::new(),
            inspections: Vec::new(),
        })
    }

    pub async fn run(mut self, stop: CancellationToken) {
        let mut backoff = Backoff::new("taking commands");
        let mut wait = Duration::MAX;
        let mut inspecting = JoinSet::new();
        while !stop.is_cancelled() {
            while inspecting.try_join_next().is_some() {}
            for request in self.inspections.drain(..) {
                if inspecting.len() >= MAX_INSPECTIONS {
                    inspecting.join_next().await;
                }
                let daemon = Arc::clone(&self.daemon);
                inspecting.spawn(async move { daemon.answer_inspection(request, Turn::Awaited).await });
            }
            let pause = match self.take(wait, &stop).await {
                Ok(Taken::Commands | Taken::Nothing) => {
                    backoff.succeeded();
                    // The role needs no check during a wait, because the transaction that follows checks it.
                    wait = Duration::MAX;
                    continue;
                }
                Ok(Taken::NotLeader) => ROLE_POLL_INTERVAL,
                Err(error) if error.code == Code::Busy => continue,
                Err(error) => {
                    // The next attempt does not wait for a command, so that a recovery is noted at once.
                    wait = Duration::ZERO;
                    backoff.failed(&error)
                }
            };
            stop.run_until_cancelled(sleep(pause)).await;
        }
        inspecting.join_all().await;
    }

    /// Applies the commands that are waiting now.
    pub async fn drain(mut self) -> Result<(), Error> {
        let never = CancellationToken::new();
        while let Taken::Commands = self.take(Duration::ZERO, &never).await? {}
        for request in self.inspections {
            self.daemon.answer_inspection(request, Turn::Free).await;
        }
        Ok(())
    }

    /// Waits for commands and applies them. `stop` ends only the wait, so that commands which are committed also
    /// leave Redis.
    async fn take(&mut self, wait: Duration, stop: &CancellationToken) -> Result<Taken, Error> {
        if !self.daemon.node.roles().take(LeaderRole::Commands).await? {
            self.applied.clear();
            return Ok(Taken::NotLeader);
        }
        self.acknowledge().await?;
        let mut received =
            stop.run_until_cancelled(self.inbox.wait(wait)).await.transpose()?.unwrap_or_default();
        if received.is_empty() {
            return Ok(Taken::Nothing);
        }
        let parse = |received: &Received| Command::parse(received.json(), Principal::admin(Via::Redis, None));
        let mut parsed: Vec<_> = received.iter().map(parse).collect();
        parsed.truncate(commands::compile_patterns(&parsed).await?);
        received.truncate(parsed.len());
        let mut transaction = self.daemon.node.transaction_as_leader(LeaderRole::Commands).await?;
        let follow_up = commands::apply_from_app(&mut transaction, parsed, self.daemon.now()).await?;
        transaction.commit().await?;
        self.daemon.commands_committed(follow_up.removed);
        self.inspections.extend(follow_up.inspections);
        self.applied = received;
        self.acknowledge().await.map(|()| Taken::Commands)
    }

    async fn acknowledge(&mut self) -> Result<(), Error> {
        if !self.applied.is_empty() {
            self.inbox.ack(&self.applied).await?;
            self.applied.clear();
        }
        Ok(())
    }
}
