//! Handles signals, reloads the config, and sends systemd its notifications.

use std::sync::Arc;
use std::time::Duration;

use feedmill_engine::commands::Configured;
use feedmill_engine::task::run_blocking;
use feedmill_model::{Code, Error, printable};
use feedmill_queue::SinkConfig;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::state::Daemon;
use crate::config::Config;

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
        let (terminate, interrupt) = (on(SignalKind::terminate())?, on(SignalKind::interrupt())?);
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
                _ = signals.hangup.recv() => reload(&daemon).await,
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

/// Pings systemd's watchdog for as long as the scheduler keeps ticking and nothing has stalled.
async fn watchdog(daemon: &Daemon) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        let status = daemon.health.status();
        if status.ticked_at.elapsed() < limit.max(Duration::from_secs(1)) && status.stall().is_none() {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 3).await;
    }
}

/// Applies the file's feeds and defaults. After any error, nothing changes.
async fn reload(daemon: &Daemon) {
    let mut reloading = vec![NotifyState::Reloading];
    reloading.extend(NotifyState::monotonic_usec_now());
    notify(&reloading);
    let applied = apply_config(daemon).await;
    daemon.health.reloaded(applied.as_ref().err().and_then(|errors| errors.first().cloned()));
    match applied {
        Ok(feeds) => tracing::info!(feeds, "reloaded"),
        Err(errors) => {
            for Error { code, message, place, hint, .. } in errors {
                tracing::error!(%code, place, hint, "the old config stays: {}", printable(&message));
            }
        }
    }
    notify(&[NotifyState::Ready]);
}

async fn apply_config(daemon: &Daemon) -> Result<usize, Vec<Error>> {
    let (running, sources, clock) = (&daemon.config, daemon.config.sources.clone(), daemon.config.clock);
    let read =
        run_blocking(move || Ok(Config::load(&sources, clock))).await.map_err(|error| vec![error])??;
    // The database and the sink stay as they are until the next start.
    let configured = Configured { database: &running.database, sink: running.sink(), ..read.configured() };
    let synced = async { configured.sync(daemon.store(), daemon.now()).await?.commit().await };
    synced.await.map_err(|error| vec![error])?;
    daemon.wake.scheduler.notify_one();
    let tables = [
        ("database", read.database == running.database),
        ("[sink]", SinkConfig { routes: running.sink.routes.clone(), ..read.sink.clone() } == running.sink),
        ("[[routes]]", read.sink.routes == running.sink.routes),
        ("[trace]", read.trace == running.trace),
        ("[fetch]", read.fetch == running.fetch),
        ("[scan]", read.scan == running.scan),
        ("[admin]", read.admin == running.admin),
        ("[log]", read.log == running.log),
    ];
    for (table, _) in tables.iter().filter(|(_, is_same)| !is_same) {
        tracing::warn!("the change to {table} takes effect at the next start");
    }
    Ok(read.feeds.iter().len())
}

/// Does nothing unless systemd is listening.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("systemd could not be notified: {error}");
    }
}
