//! The liveness and readiness probes, and a client for them.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use feedmill_model::{Code, Error};
use tokio::time::timeout;

use crate::daemon::Daemon;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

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

/// The address by which this machine reaches a server that listens on `address`.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

/// Asks the daemon that listens on `address` for a probe.
pub fn probe(address: SocketAddr, path: &str) -> Result<(), Error> {
    let url = format!("http://{}{path}", reachable(address));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|error| Error::new(Code::Internal, format!("cannot start a runtime: {error}")))?;
    let error = match runtime.block_on(feedmill_fetch::get_text(&url, PROBE_TIMEOUT)) {
        Ok((200, _)) => return Ok(()),
        Ok((_, body)) => Error::new(
            Code::HttpStatus,
            format!("the daemon is not well: {}", body.lines().last().unwrap_or_default()),
        ),
        Err(error) if error.code == Code::Timeout => {
            Error::new(Code::Timeout, "the daemon does not answer in time")
        }
        Err(error) => Error::new(Code::Connection, format!("the daemon does not answer: {}", error.message)),
    };
    Err(error.at(url).hint("see the daemon's log"))
}
