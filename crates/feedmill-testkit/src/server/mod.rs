//! A web server on loopback that behaves, or misbehaves, as a test tells it to.
//!
//! ```
//! use feedmill_testkit::{Reply, Server};
//!
//! let server = Server::https();
//! server.put("/feed.csv", "id\n1\n");
//! server.reply("/cut.csv", Reply::ok("id\n1\n2\n").cut_after(5));
//! server.handle("/old.csv", |_request| Reply::redirect(301, "/feed.csv"));
//! assert!(server.url("/feed.csv").starts_with("https://127.0.0.1:"));
//! ```

mod gate;
mod http1;
mod http2;
mod reply;
mod state;
mod tls;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use tempfile::{NamedTempFile, TempPath};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

pub use gate::Gate;
pub use reply::Reply;
pub use state::Received;
use state::ServerState;
pub use tls::{Certificate, TlsFiles};

/// A web server on a loopback port, which stops when dropped. It runs on its own thread, so both blocking and
/// async tests can use it. A path without a handler answers 404.
pub struct Server {
    state: Arc<ServerState>,
    scheme: &'static str,
    port: u16,
    ca_file: TempPath,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Starts a server for HTTP/1.1 without TLS.
    pub fn http() -> Self {
        Self::start(None)
    }

    /// HTTP/1.1 over TLS, for `127.0.0.1`, `localhost` and `*.feeds.test`.
    pub fn https() -> Self {
        Self::https_with(Certificate::Valid)
    }

    /// Like [`https`](Self::https), with a certificate that may be invalid.
    pub fn https_with(certificate: Certificate) -> Self {
        Self::start(Some(tls::acceptor(certificate, &["http/1.1"])))
    }

    /// HTTP/2 over TLS.
    pub fn http2() -> Self {
        Self::start(Some(tls::acceptor(Certificate::Valid, &["h2"])))
    }

    /// HTTP/2 over TLS, or HTTP/1.1 for a client that offers only that.
    pub fn both_versions() -> Self {
        Self::start(Some(tls::acceptor(Certificate::Valid, &["h2", "http/1.1"])))
    }

    /// The URL of `path`, which must start with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("{}://127.0.0.1:{}{path}", self.scheme, self.port)
    }

    /// The loopback port that the server listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// A PEM file of the root that signs the certificates of every server in this process.
    pub fn ca_file(&self) -> PathBuf {
        self.ca_file.to_path_buf()
    }

    /// Serves `body` with an ETag, and 304 to a request that has that ETag.
    pub fn put(&self, path: &str, body: impl Into<Vec<u8>>) {
        let body = body.into();
        let mut hasher = DefaultHasher::new();
        body.hash(&mut hasher);
        let etag = format!("\"{:x}\"", hasher.finish());
        let whole = Reply::ok(body).header("ETag", &etag);
        self.handle(path, move |request| match request.header("if-none-match") {
            Some(theirs) if theirs == etag => Reply::status(304).header("ETag", &etag),
            _ => whole.clone(),
        });
    }

    /// Gives the same reply to every request for `path`.
    pub fn reply(&self, path: &str, reply: Reply) {
        self.handle(path, move |_| reply.clone());
    }

    /// Answers requests for `path` with `handler`. It must not block, so use [`Reply::delay`] for a slow
    /// reply.
    pub fn handle(&self, path: &str, handler: impl Fn(&Received) -> Reply + Send + Sync + 'static) {
        self.state.handlers.lock().unwrap().insert(path.to_owned(), Arc::new(handler));
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.state.log.lock().unwrap().clone()
    }

    /// Every request for `path` so far, oldest first.
    pub fn requests_to(&self, path: &str) -> Vec<Received> {
        self.state.log.lock().unwrap().iter().filter(|request| request.path() == path).cloned().collect()
    }

    /// How many connections are open now.
    pub fn open_connections(&self) -> usize {
        Arc::strong_count(&self.state.open) - 1
    }

    /// How many TLS handshakes resumed an earlier session.
    pub fn resumed_sessions(&self) -> usize {
        self.state.resumed.load(Ordering::Relaxed)
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        listener.set_nonblocking(true).expect("a socket option");
        let port = listener.local_addr().expect("a bound socket").port();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let ca_file = NamedTempFile::with_suffix(".pem").expect("a temporary file").into_temp_path();
        std::fs::write(&ca_file, tls::root_pem()).expect("a temporary file");

        let state = Arc::new(ServerState::default());
        let (stop, stopped) = oneshot::channel();
        let serving = accept(listener, tls, state.clone());
        let thread = thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.spawn(serving);
            let _ = runtime.block_on(stopped);
        });
        Self { state, scheme, port, ca_file, running: Some((stop, thread)) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<ServerState>) {
    let listener = tokio::net::TcpListener::from_std(listener).expect("a socket");
    for connection in 0.. {
        let Ok((socket, _)) = listener.accept().await else { continue };
        let tls = tls.clone();
        let state = state.clone();
        // Connection errors are ignored here, because the test observes them through its client.
        tokio::spawn(async move {
            let _open = state.open.clone();
            socket.set_nodelay(true)?;
            let Some(tls) = tls else { return http1::serve(socket, &state, connection).await };
            let stream = tls.accept(socket).await?;
            let is_resumed = stream.get_ref().1.handshake_kind() == Some(rustls::HandshakeKind::Resumed);
            state.resumed.fetch_add(usize::from(is_resumed), Ordering::Relaxed);
            if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
                http2::serve(stream, state, connection).await.map_err(std::io::Error::other)
            } else {
                http1::serve(stream, &state, connection).await
            }
        });
    }
}
