//! The handlers and the request log, which all of a server's connections share.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use super::reply::{Reply, wait};

type Handler = Arc<dyn Fn(&Received) -> Reply + Send + Sync>;

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub struct Received {
    /// The path and query. Through a proxy it is the whole URL.
    pub target: String,
    /// The headers' names, in lower case, and their values.
    pub headers: Vec<(String, String)>,
    /// The number of the request's connection, counted from 0, which shows whether connections were reused.
    pub connection: u64,
    /// Whether the request used HTTP/2.
    pub http2: bool,
    /// The body of an HTTP/1 POST.
    pub posted: Option<String>,
}

impl Received {
    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    /// The value of a query parameter, whose name and value are left encoded.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.target.split(['?', '&']).skip(1).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The value of the first header with this name, ignoring case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(have, _)| have.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

/// What the connections share.
#[derive(Default)]
pub struct ServerState {
    pub handlers: Mutex<HashMap<String, Handler>>,
    pub log: Mutex<Vec<Received>>,
    /// Each open connection holds a clone, so the reference count gives the number of connections.
    pub open: Arc<()>,
    pub resumed: AtomicUsize,
}

impl ServerState {
    pub async fn answer(&self, request: Received) -> Reply {
        when_due(self.choose(request)).await
    }

    /// Logs the request, and returns its reply without waiting for that to be due.
    pub fn choose(&self, request: Received) -> Reply {
        let handler = self.handlers.lock().unwrap().get(request.path()).cloned();
        let reply = handler.map_or_else(|| Reply::status(404), |handler| handler(&request));
        self.log.lock().unwrap().push(request);
        reply
    }
}

/// Waits for the reply's gate and its delay.
pub async fn when_due(reply: Reply) -> Reply {
    if let Some(gate) = &reply.gate {
        gate.opened().await;
    }
    wait(reply.delay).await;
    reply
}
