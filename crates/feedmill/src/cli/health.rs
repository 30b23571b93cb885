//! `health`: asks the running daemon for a probe.

use std::net::SocketAddr;
use std::time::Duration;

use feedmill_model::{Code, Error};

use super::exit::{CommandResult, Exit};
use crate::config::{Config, Sources};
use crate::listener::reachable;
use crate::terminal;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub fn health(sources: &Sources, ready: bool) -> CommandResult {
    let address = Config::admin_address(sources).ok_or_else(|| {
        Error::new(Code::BadConfig, "no admin address is set, so there is nobody to ask")
            .hint("set `listen` under [admin] or FEEDMILL_ADMIN_LISTEN, as for the daemon")
    })?;
    match probe(address, if ready { "/readyz" } else { "/healthz" }) {
        Ok(()) => terminal::say("ok"),
        Err(error) => {
            terminal::error(&error);
            return Ok(Exit::Differences);
        }
    }
    Ok(Exit::Success)
}

fn probe(address: SocketAddr, path: &str) -> Result<(), Error> {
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
