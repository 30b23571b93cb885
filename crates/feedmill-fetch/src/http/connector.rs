//! Opens a connection for an HTTP client: directly or through a proxy, with or without TLS.

use std::error::Error as StdError;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::{HeaderMap, HeaderValue, USER_AGENT};
use http::uri::{Scheme, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tower_service::Service;
use url::{Host, Url};

use crate::body::budget::DownloadBudget;
use crate::http::pacing::PacedStream;
use crate::net::address::AddressPolicy;
use crate::source::spec::{is_http, url_login};

type BoxError = Box<dyn StdError + Send + Sync>;

/// How long a connection may be silent before TCP probes it, and the time between probes.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
const PROBES: u32 = 3;
const SOCKS_PORT: u16 = 1080;

/// What the connections of one client have in common.
pub struct Route {
    pub policy: AddressPolicy,
    pub tls: Arc<ClientConfig>,
    pub proxy: Option<Url>,
    pub user_agent: HeaderValue,
    /// The time allowed for DNS, TCP, the proxy and TLS together.
    pub timeout: Duration,
    pub budget: DownloadBudget,
}

#[derive(Clone)]
pub struct Connector(pub Arc<Route>);

impl Service<Uri> for Connector {
    type Response = TokioIo<PacedStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let route = Arc::clone(&self.0);
        Box::pin(
            async move { Ok(TokioIo::new(tokio::time::timeout(route.timeout, route.open(target)).await??)) },
        )
    }
}

impl Route {
    async fn open(&self, target: Uri) -> Result<PacedStream, BoxError> {
        match &self.proxy {
            None => {
                let stream = HttpsConnector::from((self.tcp(), self.tls.clone())).call(target).await?;
                Ok(self.paced(stream, false))
            }
            // Boxed, so that direct connections do not carry their state.
            Some(proxy) if is_http(proxy) => Box::pin(self.through_http_proxy(proxy, target)).await,
            Some(proxy) => Box::pin(self.through_socks_proxy(proxy, target)).await,
        }
    }

    async fn through_http_proxy(&self, proxy: &Url, target: Uri) -> Result<PacedStream, BoxError> {
        // Only HTTP/1 is spoken to a proxy, so it is offered no other protocol.
        let mut proxy_tls = ClientConfig::clone(&self.tls);
        proxy_tls.alpn_protocols.clear();
        let mut to_proxy = HttpsConnector::from((self.tcp(), proxy_tls));
        if target.scheme() != Some(&Scheme::HTTPS) {
            return Ok(self.paced(to_proxy.call(proxy_address(proxy)?).await?, true));
        }
        let headers = HeaderMap::from_iter([(USER_AGENT, self.user_agent.clone())]);
        let mut tunnel = Tunnel::new(proxy_address(proxy)?, to_proxy).with_headers(headers);
        if let Some(login) = url_login(proxy) {
            tunnel = tunnel.with_auth(login);
        }
        Ok(self.paced(HttpsConnector::from((tunnel, self.tls.clone())).call(target).await?, false))
    }

    async fn through_socks_proxy(&self, proxy: &Url, target: Uri) -> Result<PacedStream, BoxError> {
        let mut socks = SocksV5::new(proxy_address(proxy)?, self.tcp());
        if url_login(proxy).is_some() {
            let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            socks = socks.with_auth(decode(proxy.username()), decode(proxy.password().unwrap_or_default()));
        }
        let mut host = Host::parse(target.host().unwrap_or_default())?;
        if let (Host::Domain(name), "socks5") = (&host, proxy.scheme()) {
            host = match self.policy.resolve(name).await?.first().ok_or("the name has no address")? {
                std::net::SocketAddr::V4(address) => Host::Ipv4(*address.ip()),
                std::net::SocketAddr::V6(address) => Host::Ipv6(*address.ip()),
            };
        }
        let port =
            target.port_u16().unwrap_or(if target.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 });
        let socks = Redirected { connector: socks, to: format!("http://{host}:{port}").parse()? };
        Ok(self.paced(HttpsConnector::from((socks, self.tls.clone())).call(target).await?, false))
    }

    fn tcp(&self) -> HttpConnector<AddressPolicy> {
        tcp(self.policy.clone(), self.timeout)
    }

    fn paced<S>(&self, stream: S, is_proxy: bool) -> PacedStream
    where
        S: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    {
        let is_http2 = stream.connected().is_negotiated_h2();
        PacedStream::new(Box::new(TokioIo::new(stream)), is_http2, is_proxy, &self.budget)
    }
}

/// Opens TCP connections to the addresses that `policy` allows for a name.
pub fn tcp(policy: AddressPolicy, timeout: Duration) -> HttpConnector<AddressPolicy> {
    let mut tcp = HttpConnector::new_with_resolver(policy);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // The time is divided among a host's addresses, so that a dead one leaves some for the next.
    tcp.set_connect_timeout(Some(timeout));
    tcp.set_keepalive(Some(PROBE_INTERVAL));
    tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
    tcp.set_keepalive_retries(Some(PROBES));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(2 * PROBE_INTERVAL));
    tcp
}

/// The proxy's URL without its credentials.
fn proxy_address(proxy: &Url) -> Result<Uri, BoxError> {
    let host = proxy.host_str().unwrap_or_default();
    let port = proxy.port_or_known_default().unwrap_or(SOCKS_PORT);
    Ok(format!("{}://{host}:{port}", proxy.scheme()).parse()?)
}

/// Connects to a fixed address, so that a proxy can be given a checked IP address while TLS verifies the name.
struct Redirected<C> {
    connector: C,
    to: Uri,
}

impl<C: Service<Uri>> Service<Uri> for Redirected<C> {
    type Response = C::Response;
    type Error = C::Error;
    type Future = C::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), C::Error>> {
        self.connector.poll_ready(context)
    }

    fn call(&mut self, _: Uri) -> C::Future {
        self.connector.call(self.to.clone())
    }
}
