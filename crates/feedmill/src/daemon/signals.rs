//! Handles signals, and sends systemd its notifications.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::reload::reload;
use super::state::Daemon;

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    /// Call this first, so that a signal during start-up is kept rather than fatal.
    pub fn listen() -> Result<Signals, Error> {
        let on =
            |kind| signal(kind).map_err(|error| Error::new(Code::Internal, format!("no signals: {error}")));
        let terminate = on(SignalKind::terminate())?;
        let interrupt = on(SignalKind::interrupt())?;
        Ok(Signals { terminate, interrupt, hangup: on(SignalKind::hangup())? })
    }

    async fn stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

pub async fn serve(daemon: Arc<Daemon>, mut signals: Signals, stop: CancellationToken) {
    notify(&[NotifyState::Ready]);
    let reloads = async {
        loop {
            tokio::select! {
                _ = signals.hangup.recv() => reload_and_notify(&daemon).await,
                _ = signals.terminate.recv() => return,
                _ = signals.interrupt.recv() => return,
            }
        }
    };
    tokio::select! {
        () = reloads => {}
        () = watchdog(&daemon) => {}
        () = stop.cancelled() => {}
    }
    daemon.health.stopping();
    notify(&[NotifyState::Stopping]);
    tracing::info!(running = daemon.health.status().scheduler.running, "stopping; running scans may finish");
    stop.cancel();
    // A second signal ends the process at once, which is safe because a kill at any moment loses nothing.
    signals.stop().await;
    std::process::exit(0);
}

/// Pings systemd's watchdog unless something is stuck that a restart could mend.
async fn watchdog(daemon: &Daemon) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        match daemon.health.stuck(daemon.store(), limit / 3, limit.max(Duration::from_secs(1))).await {
            None => notify(&[NotifyState::Watchdog]),
            Some(cause) => tracing::warn!("systemd's watchdog goes unfed: {cause}"),
        }
        tokio::time::sleep(limit / 3).await;
    }
}

async fn reload_and_notify(daemon: &Daemon) {
    let mut reloading = vec![NotifyState::Reloading];
    reloading.extend(NotifyState::monotonic_usec_now());
    notify(&reloading);
    reload(daemon).await;
    notify(&[NotifyState::Ready]);
}

/// Does nothing unless systemd is listening.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("systemd could not be notified: {error}");
    }
}
