//! The task that takes the app's commands from Redis. They leave Redis only once they are committed.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Action, Code, Command, Error, Verb, printable};
use feedmill_queue::{Inbox, Received};
use feedmill_store::{LeaderRole, Sink};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Daemon, Trouble};
use crate::commands::{self, Sender};

const WAIT: Duration = Duration::from_secs(1);

pub struct Commands {
    inbox: Inbox,
    /// Committed, and perhaps still in Redis. They are removed before any more are read.
    applied: Vec<Received>,
}

pub fn open(daemon: &Daemon) -> Result<Commands, Error> {
    Ok(Commands { inbox: Inbox::new(&daemon.config.sink)?, applied: Vec::new() })
}

pub async fn run(daemon: Arc<Daemon>, mut commands: Commands, stop: CancellationToken) {
    let mut trouble = Trouble::new("taking commands");
    while !stop.is_cancelled() {
        match commands.take(&daemon, WAIT).await {
            Ok(Taken::Some | Taken::None) => trouble.end(),
            Ok(Taken::OffDuty) => sleep(WAIT).await,
            Err(error) if error.code == Code::Busy => {}
            Err(error) => sleep(trouble.note(&error)).await,
        }
    }
}

/// Applies the commands that wait now.
pub async fn drain(daemon: &Daemon, mut commands: Commands) -> Result<(), Error> {
    while let Taken::Some = commands.take(daemon, Duration::from_millis(1)).await? {}
    Ok(())
}

enum Taken {
    Some,
    None,
    OffDuty,
}

impl Commands {
    async fn take(&mut self, daemon: &Daemon, wait: Duration) -> Result<Taken, Error> {
        if !daemon.node.take(LeaderRole::Commands).await? {
            self.applied.clear();
            return Ok(Taken::OffDuty);
        }
        self.acknowledge().await?;
        let received = self.inbox.wait(wait).await?;
        if received.is_empty() {
            return Ok(Taken::None);
        }
        let mut transaction = daemon.node.transaction_as_leader(LeaderRole::Commands).await?;
        let mut removed = Vec::new();
        for command in received.iter().map(|received| Command::parse(received.json())) {
            match (
                commands::apply(&mut transaction, &command, Sender::App, Sink::Redis).await?,
                &command.action,
            ) {
                (Ok(()), Ok(Action::On(feed, Verb::Remove))) => removed.push(feed.clone()),
                (Ok(()), _) => {}
                (Err(error), _) => {
                    let cause = printable(&error.message);
                    tracing::warn!(code = %error.code, feed = command.feed, "command rejected: {cause}");
                    commands::reject(&mut transaction, &command, error, Sink::Redis).await?;
                }
            }
        }
        transaction.commit().await?;
        daemon.commanded(removed);
        self.applied = received;
        self.acknowledge().await.map(|()| Taken::Some)
    }

    async fn acknowledge(&mut self) -> Result<(), Error> {
        if !self.applied.is_empty() {
            self.inbox.ack(&self.applied).await?;
            self.applied.clear();
        }
        Ok(())
    }
}
