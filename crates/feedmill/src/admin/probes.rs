//! The liveness and readiness probes, and a client for them.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use feedmill_model::{Code, Error};
use tokio::time::timeout;

use crate::daemon::Daemon;

const DATABASE_PATIENCE: Duration = Duration::from_secs(3);
const ASK_PATIENCE: Duration = Duration::from_secs(5);

type Verdict = (StatusCode, &'static str);

/// Fails only for what a restart would cure.
pub async fn live(State(daemon): State<Arc<Daemon>>) -> Verdict {
    match daemon.health.vitals().is_stalled() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "the scheduler has stalled\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

/// Redis is left out: work goes on without it, and an unready sidecar takes its app out of service.
pub async fn ready(State(daemon): State<Arc<Daemon>>) -> Verdict {
    if daemon.health.vitals().is_stopping {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    match promptly(daemon.store().ping()).await {
        Ok(()) => live(State(daemon)).await,
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}

/// A monitor must hear of a hung database before its own patience ends.
pub async fn promptly<T>(read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let silent = || Error::new(Code::Database, "the database does not answer").hint("see the daemon's log");
    timeout(DATABASE_PATIENCE, read).await.map_err(|_| silent())?
}

/// Asks the daemon that listens on `address` for a probe.
pub fn ask(mut address: SocketAddr, path: &str) -> Result<(), Error> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let error = match exchange(address, path) {
        Ok(reply) if reply.starts_with("HTTP/1.1 200 ") => return Ok(()),
        Ok(reply) => {
            let said = reply.lines().last().unwrap_or_default();
            Error::new(Code::HttpStatus, format!("the daemon is not well: {said}"))
        }
        Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock) => {
            Error::new(Code::Timeout, "the daemon does not answer in time")
        }
        Err(error) => Error::new(Code::Connection, format!("the daemon does not answer: {error}")),
    };
    Err(error.at(format!("http://{address}{path}")).hint("see the daemon's log"))
}

fn exchange(address: SocketAddr, path: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect_timeout(&address, ASK_PATIENCE)?;
    stream.set_read_timeout(Some(ASK_PATIENCE))?;
    stream.write_all(
        format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes(),
    )?;
    let mut reply = String::new();
    stream.take(4096).read_to_string(&mut reply).map(|_| reply)
}
