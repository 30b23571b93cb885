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

mod http1;
mod http2;
mod reply;
mod tls;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use tempfile::{NamedTempFile, TempPath};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

pub use reply::Reply;
pub use tls::{Certificate, TlsFiles};

type Handler = Arc<dyn Fn(&Received) -> Reply + Send + Sync>;

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub struct Received {
    /// The path and query. Through a proxy it is the whole URL.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Counts the server's connections from 0, to show which were reused.
    pub connection: u64,
    pub http2: bool,
}

impl Received {
    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(have, _)| have.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

/// The server runs on a thread of its own, so both plain and async tests can use it. It stops when dropped.
/// A path that was given nothing answers 404.
pub struct Server {
    site: Arc<Site>,
    scheme: &'static str,
    port: u16,
    ca_file: TempPath,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn http() -> Self {
        Self::start(None)
    }

    /// HTTP/1.1 over TLS, for `127.0.0.1`, `localhost` and `*.feeds.test`.
    pub fn https() -> Self {
        Self::https_with(Certificate::Valid)
    }

    pub fn https_with(certificate: Certificate) -> Self {
        Self::start(Some(tls::acceptor(certificate, b"http/1.1")))
    }

    /// HTTP/2 over TLS.
    pub fn http2() -> Self {
        Self::start(Some(tls::acceptor(Certificate::Valid, b"h2")))
    }

    /// `path` starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("{}://127.0.0.1:{}{path}", self.scheme, self.port)
    }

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

    /// The handler must not block: a slow reply is made with [`Reply::delay`].
    pub fn handle(&self, path: &str, handler: impl Fn(&Received) -> Reply + Send + Sync + 'static) {
        self.site.handlers.lock().unwrap().insert(path.to_owned(), Arc::new(handler));
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.site.log.lock().unwrap().clone()
    }

    pub fn requests_to(&self, path: &str) -> Vec<Received> {
        self.site.log.lock().unwrap().iter().filter(|request| request.path() == path).cloned().collect()
    }

    /// How many connections are open now.
    pub fn open_connections(&self) -> usize {
        Arc::strong_count(&self.site.open) - 1
    }

    /// How many TLS handshakes resumed an earlier session.
    pub fn resumed_sessions(&self) -> usize {
        self.site.resumed.load(Ordering::Relaxed)
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        listener.set_nonblocking(true).expect("a socket option");
        let port = listener.local_addr().expect("a bound socket").port();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let ca_file = NamedTempFile::with_suffix(".pem").expect("a temporary file").into_temp_path();
        std::fs::write(&ca_file, tls::root_pem()).expect("a temporary file");

        let site = Arc::new(Site::default());
        let (stop, stopped) = oneshot::channel();
        let serving = accept(listener, tls, site.clone());
        let thread = thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.spawn(serving);
            let _ = runtime.block_on(stopped);
        });
        Self { site, scheme, port, ca_file, running: Some((stop, thread)) }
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

/// What the connections share.
#[derive(Default)]
struct Site {
    handlers: Mutex<HashMap<String, Handler>>,
    log: Mutex<Vec<Received>>,
    /// Each open connection holds a clone.
    open: Arc<()>,
    resumed: AtomicUsize,
}

impl Site {
    async fn answer(&self, request: Received) -> Reply {
        let handler = self.handlers.lock().unwrap().get(request.path()).cloned();
        let reply = handler.map_or_else(|| Reply::status(404), |handler| handler(&request));
        self.log.lock().unwrap().push(request);
        reply::wait(reply.delay).await;
        reply
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, site: Arc<Site>) {
    let listener = tokio::net::TcpListener::from_std(listener).expect("a socket");
    for connection in 0.. {
        let Ok((socket, _)) = listener.accept().await else { continue };
        let (tls, site) = (tls.clone(), site.clone());
        // A connection's error is the client's doing, and the test sees it from that side.
        tokio::spawn(async move {
            let _open = site.open.clone();
            socket.set_nodelay(true)?;
            let Some(tls) = tls else { return http1::serve(socket, &site, connection).await };
            let stream = tls.accept(socket).await?;
            let is_resumed = stream.get_ref().1.handshake_kind() == Some(rustls::HandshakeKind::Resumed);
            site.resumed.fetch_add(usize::from(is_resumed), Ordering::Relaxed);
            if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
                http2::serve(stream, site, connection).await.map_err(std::io::Error::other)
            } else {
                http1::serve(stream, &site, connection).await
            }
        });
    }
}
