//! Being a service: signals, reloading, and systemd's notices.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, printable};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Daemon;
use crate::commands;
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
    tracing::info!(running = daemon.health.vitals().running, "stopping; running scans may finish");
    stop.cancel();
    // Whoever asks twice does not want to wait, and a kill at any moment loses nothing.
    signals.stop().await;
    std::process::exit(0);
}

/// Tells systemd that all is well only while the scheduler keeps turning.
async fn watchdog(daemon: &Daemon) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        if daemon.health.vitals().turned_at.elapsed() < limit.max(Duration::from_secs(1)) {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 3).await;
    }
}

/// Applies the file's feeds and defaults. After any mistake, nothing changes.
async fn reload(daemon: &Daemon) {
    let mut reloading = vec![NotifyState::Reloading];
    reloading.extend(NotifyState::monotonic_usec_now());
    notify(&reloading);
    let applied = apply_config(daemon).await;
    daemon.health.reloaded(applied.as_ref().err().and_then(|errors| errors.first().cloned()));
    match applied {
        Ok(feeds) => tracing::info!(feeds, "reloaded"),
        Err(errors) => {
            for Error { code, message, place, hint } in errors {
                tracing::error!(%code, place, hint, "the old config stays: {}", printable(&message));
            }
        }
    }
    notify(&[NotifyState::Ready]);
}

async fn apply_config(daemon: &Daemon) -> Result<usize, Vec<Error>> {
    let (running, sources) = (&daemon.config, daemon.config.sources.clone());
    let read = crate::threads::off_thread(move || Ok(Config::load(&sources)))
        .await
        .map_err(|error| vec![error])??;
    let config = Config { defaults: read.defaults, ..running.clone() };
    let synced = async { commands::sync(daemon.store(), &config, &read.feeds).await?.commit().await };
    synced.await.map_err(|error| vec![error])?;
    daemon.wake.scheduler.notify_one();
    let tables = [
        ("database", read.database == running.database),
        ("[sink]", read.sink == running.sink),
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
