//! The task that ends scan windows, counts the outbox and prunes it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use feedmill_model::{Error, Event, Message, Time};
use tokio::time::{Instant, sleep, timeout};

use super::{Daemon, Trouble};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Between looks, however many of a window's scans finish.
const SHORTEST_GAP: Duration = Duration::from_millis(25);
const PRUNE_EVERY: Duration = Duration::from_secs(30);

pub async fn run(daemon: Arc<Daemon>) {
    let mut trouble = Trouble::new("upkeep");
    let (mut count_at, mut prune_at) = (Instant::now(), Instant::now());
    loop {
        let round = async {
            close_windows(&daemon).await?;
            if Instant::now() >= count_at {
                count_at = Instant::now() + LOOK_EVERY;
                count_outbox(&daemon).await?;
            }
            if Instant::now() >= prune_at {
                prune_at = Instant::now() + PRUNE_EVERY.min(daemon.config.sink.retain.0);
                prune(&daemon).await?;
            }
            Ok(())
        };
        match round.await {
            Ok(()) => trouble.end(),
            Err(error) => sleep(trouble.note(&error)).await,
        }
        sleep(SHORTEST_GAP).await;
        let _ = timeout(LOOK_EVERY, daemon.wake.upkeep.notified()).await;
    }
}

pub async fn close_windows(daemon: &Daemon) -> Result<(), Error> {
    let now = Time::now();
    if !daemon.store().has_window_to_close(now).await? {
        return Ok(());
    }
    let mut transaction = daemon.store().transaction().await?;
    for (totals, request) in transaction.close_windows(now).await? {
        let (failed, deferred) = (totals.failed.len(), totals.deferred.len());
        tracing::info!(
            window = totals.window,
            changes = totals.stats.changes(),
            failed,
            deferred,
            "window finished"
        );
        let message = Message::new(Event::WindowFinished(totals), now);
        transaction.post(daemon.config.sink(), None, message.answering(request)).await?;
    }
    transaction.commit().await?;
    daemon.wake.relay.notify_one();
    Ok(())
}

async fn count_outbox(daemon: &Daemon) -> Result<(), Error> {
    let messages = daemon.store().backlog(daemon.config.sink()).await?.messages;
    daemon.backlog.store(messages, Ordering::Relaxed);
    if daemon.health.note_outbox_full(daemon.outbox_is_full()) {
        tracing::warn!(messages, "scanning is paused until the outbox is below `max_outbox`");
    }
    Ok(())
}

pub async fn prune(daemon: &Daemon) -> Result<(), Error> {
    daemon.store().prune(Time::now() - daemon.config.sink.retain.0).await
}
