//! The tasks that make checkpoints, end scan windows and overrides, count the outbox, and prune what is old.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use feedmill_engine::{Backoff, commands};
use feedmill_model::Error;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::state::Daemon;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two rounds, however quickly a window's scans finish.
const MIN_INTERVAL: Duration = Duration::from_millis(25);
const PRUNE_INTERVAL: Duration = Duration::from_secs(30);

pub async fn run(daemon: Arc<Daemon>) {
    let mut backoff = Backoff::new("maintenance");
    let mut count_at = Instant::now();
    let mut prune_at = Instant::now();
    loop {
        let round = async {
            close_windows(&daemon).await?;
            if Instant::now() >= count_at {
                count_at = Instant::now() + POLL_INTERVAL;
                count_outbox(&daemon).await?;
                if commands::end_overrides(daemon.store(), daemon.now()).await? {
                    daemon.wake.scheduler.notify_one();
                }
            }
            if Instant::now() >= prune_at {
                prune_at = Instant::now() + PRUNE_INTERVAL.min(daemon.config.sink.retain.0);
                prune(&daemon).await?;
            }
            Ok(())
        };
        match round.await {
            Ok(()) => backoff.succeeded(),
            Err(error) => sleep(backoff.failed(&error)).await,
        }
        sleep(MIN_INTERVAL).await;
        let _ = timeout(POLL_INTERVAL, daemon.wake.maintenance.notified()).await;
    }
}

pub async fn make_checkpoints(daemon: Arc<Daemon>) {
    let mut backoff = Backoff::new("the checkpoint");
    let mut next = Instant::now();
    loop {
        next = Instant::now().max(next + daemon.config.scan.checkpoint.0);
        sleep_until(next).await;
        while let Err(error) = daemon.checkpoint().await {
            sleep(backoff.failed(&error)).await;
        }
        backoff.succeeded();
    }
}

pub async fn close_windows(daemon: &Daemon) -> Result<(), Error> {
    if commands::close_windows(daemon.store(), daemon.config.sink(), daemon.now()).await? {
        daemon.wake.relay.notify_one();
    }
    Ok(())
}

async fn count_outbox(daemon: &Daemon) -> Result<(), Error> {
    let messages = daemon.store().outbox().backlog(daemon.config.sink()).await?.messages;
    daemon.backlog.store(messages, Ordering::Relaxed);
    if messages == 0 {
        daemon.health.outbox_is_empty();
    }
    if daemon.health.set_outbox_full(daemon.outbox_is_full()) {
        tracing::warn!(
            messages,
            "scanning is paused for feeds with messages waiting, until the outbox is below `max_outbox`"
        );
    }
    Ok(())
}

pub async fn prune(daemon: &Daemon) -> Result<(), Error> {
    daemon.store().access().prune_audit(daemon.now()).await?;
    daemon.store().uploads().prune(daemon.now()).await?;
    commands::prune_pasts(daemon.store(), daemon.now()).await?;
    daemon.store().outbox().prune(daemon.now() - daemon.config.sink.retain.0).await
}
