//! Sends one hop until a reply begins: again if the connection drops, and over HTTP/1.1 if HTTP/2 will not do.

use std::time::Duration;

use feedmill_model::Error;
use reqwest::Response;

use crate::FetchConfig;
use crate::http::clients::{Clients, Mode};
use crate::http::deadline::Deadline;
use crate::http::hop::Hop;
use crate::http::http1_only::Http1Only;
use crate::net::failures;
use crate::net::keep_alive::{KeepAliveLimit, KeepAlivePermit};

/// How often a request is repeated after an HTTP/2 server has turned it away unread.
const MAX_REPEATS: usize = 2;

pub struct Sender {
    clients: Clients,
    keep_alive: KeepAliveLimit,
    pub http1_only: Http1Only,
    first_byte_timeout: Duration,
}

/// A reply whose body has not been read.
pub struct Reply<'a> {
    pub response: Response,
    /// Present if the connection is from the pool. Keep it until the body has ended.
    pub permit: Option<KeepAlivePermit<'a>>,
}

impl Sender {
    pub fn new(config: &FetchConfig, clients: Clients, heavy_connections: usize) -> Self {
        Self {
            clients,
            keep_alive: KeepAliveLimit::new(config.concurrency, heavy_connections),
            http1_only: Http1Only::default(),
            first_byte_timeout: config.first_byte_timeout.0,
        }
    }

    pub async fn send(&self, hop: &Hop<'_>, deadline: &Deadline) -> Result<Reply<'_>, Error> {
        let url = hop.url;
        let mut permit =
            self.keep_alive.take((url.scheme(), url.host_str(), url.port(), &hop.spec.options().proxy));
        let mut http1_only = self.http1_only.contains(url);
        let mut may_retry = true;
        let mut repeats = 0;
        // The error that HTTP/2 gave, once HTTP/1.1 is being tried without the server having asked for it.
        let mut http2_error = None;
        loop {
            let mode = Mode { pooled: permit.is_some(), http1_only };
            let client = self.clients.for_hop(url, hop.spec, hop.typed, mode).await?;
            let sending =
                client.execute(hop.request(permit.as_ref().is_some_and(|permit| permit.is_last_use)));
            let error = match deadline.within("first_byte_timeout", self.first_byte_timeout, sending).await? {
                Ok(response) => {
                    if http2_error.is_some() {
                        self.http1_only.insert(url);
                    }
                    return Ok(Reply { response, permit });
                }
                Err(error) => error,
            };
            if !http1_only && (failures::requires_http1(&error) || failures::has_too_many_headers(&error)) {
                self.http1_only.insert(url);
                http1_only = true;
            } else if repeats < MAX_REPEATS && failures::is_turned_away(&error) {
                repeats += 1;
            } else if may_retry && failures::is_dropped(&error) {
                // A server may close a kept connection just as we reuse it. Its other kept ones may be dead too, so
                // the retry opens a new one.
                permit = None;
                may_retry = false;
            } else if !http1_only && failures::is_http2_hang_up(&error) {
                // A server may ask for HTTP/1.1 as it closes the connection, and then h2 may report only the close.
                http2_error = Some(error);
                http1_only = true;
            } else {
                return Err(failures::request(http2_error.unwrap_or(error)));
            }
        }
    }
}
