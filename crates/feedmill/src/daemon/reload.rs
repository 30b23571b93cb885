//! Reads the config file again while the daemon runs.

use feedmill_engine::commands::Configured;
use feedmill_engine::task::run_blocking;
use feedmill_model::{Error, printable};
use feedmill_queue::SinkConfig;

use super::state::Daemon;
use crate::config::Config;

/// Applies the file's feeds and defaults. After any error, nothing changes.
pub async fn reload(daemon: &Daemon) {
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
}

async fn apply_config(daemon: &Daemon) -> Result<usize, Vec<Error>> {
    let running = &daemon.config;
    let sources = daemon.config.sources.clone();
    let clock = daemon.config.clock;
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
        ("[websub]", read.websub == running.websub),
        ("[log]", read.log == running.log),
    ];
    for (table, _) in tables.iter().filter(|(_, is_same)| !is_same) {
        tracing::warn!("the change to {table} takes effect at the next start");
    }
    Ok(read.feeds.iter().len())
}
