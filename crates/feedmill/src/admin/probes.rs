//! The liveness and readiness probes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use feedmill_model::{Code, Error};
use tokio::time::timeout;

use crate::daemon::Daemon;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(3);

type ProbeReply = (StatusCode, String);

/// Fails only when a restart could help, and so not for an outage of Redis or the database.
pub async fn live(State(daemon): State<Arc<Daemon>>) -> ProbeReply {
    reply(daemon.health.stuck(daemon.store(), DATABASE_TIMEOUT, daemon.config.scan.stall_timeout.0).await)
}

/// Fails whenever this node cannot do all of its work.
pub async fn ready(State(daemon): State<Arc<Daemon>>) -> ProbeReply {
    let status = daemon.health.status();
    reply(if status.is_stopping {
        Some("stopping")
    } else if within_timeout(daemon.store().ping()).await.is_err() {
        Some("the database does not answer")
    } else if status.write_error.is_some() {
        Some("the database cannot be written")
    } else if status.delivery_error.is_some() {
        Some("messages cannot be delivered")
    } else {
        status.stall()
    })
}

fn reply(problem: Option<&str>) -> ProbeReply {
    match problem {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        None => (StatusCode::OK, "ok\n".to_owned()),
    }
}

/// Limits a read, so that a monitor learns of a hung database before its own request times out.
pub async fn within_timeout<T>(read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let silent = || Error::new(Code::Database, "the database does not answer").hint("see the daemon's log");
    timeout(DATABASE_TIMEOUT, read).await.map_err(|_| silent())?
}
