//! The only place where HTTP clients are built.
//!
//! Nearly every request shares one client. A client has one pool and one way of connecting, and a connection
//! opened for a trusted host must not be reused without that trust, so each [`ClientKey`] has its own. They all
//! share the trust store and the TLS sessions.
//!
//! The clients are hyper's and not reqwest's, which offers no way to limit what a connection buffers.

#![expect(clippy::disallowed_methods, reason = "this is the one place that builds clients")]

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use feedmill_model::Error;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, PROXY_AUTHORIZATION,
    USER_AGENT,
};
use http::{Method, Request, Uri};
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Bytes;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tower_service::Service;
use url::{Position, Url};

use crate::body::budget::DownloadBudget;
use crate::config::FetchConfig;
use crate::http::connector::{Connector, Route, tcp};
use crate::http::pacing::HTTP2_WINDOW;
use crate::net::address::AddressPolicy;
use crate::net::failures;
use crate::net::keep_alive::POOL_IDLE_TIMEOUT;
use crate::net::tls;
use crate::source::file_server::FileServerSpec;
use crate::source::spec::{HttpSpec, is_http, url_login};

/// The most headers in an HTTP/1 reply. A page that repeats `Set-Cookie` can pass hyper's default of 100. Room for more
/// costs every reply 64 KiB of allocations, so only the client for HTTP/1.1 alone has it.
const MAX_HEADERS: usize = 1024;
/// The same limit for HTTP/2, which counts bytes, and by default allows only 16 KiB.
const MAX_HEADER_BYTES: u32 = 256 << 10;
/// The most clients that are kept. Without a limit, proxy URLs that carry a session id would add clients for
/// ever.
const MAX_CLIENTS: usize = 256;

pub type Client = Arc<legacy::Client<Connector, Full<Bytes>>>;

/// What sets one client apart from another.
#[derive(PartialEq, Eq, Hash)]
struct ClientKey {
    /// Whether the client loads the trust store. Plain HTTP skips it, and so also works on a machine that has
    /// none.
    tls: bool,
    /// Whether connections are kept for later requests.
    pooled: bool,
    http1_only: bool,
    proxy: Option<Url>,
    typed_host: Option<String>,
}

pub struct Clients {
    policy: AddressPolicy,
    ca_file: Option<PathBuf>,
    user_agent: HeaderValue,
    connect_timeout: Duration,
    budget: DownloadBudget,
    tls: OnceCell<ClientConfig>,
    by_key: RwLock<HashMap<ClientKey, Client>>,
}

impl Clients {
    pub fn new(config: &FetchConfig, budget: DownloadBudget) -> Result<Self, Error> {
        Ok(Self {
            policy: AddressPolicy::new(config)?,
            ca_file: config.ca_file.clone(),
            user_agent: config.user_agent_header()?,
            connect_timeout: config.connect_timeout.0,
            budget,
            tls: OnceCell::new(),
            by_key: RwLock::default(),
        })
    }

    /// The client for one hop, unless the address policy refuses its URL outright.
    pub async fn for_hop(
        &self,
        url: &Url,
        spec: &HttpSpec,
        typed: bool,
        pooled: bool,
        http1_only: bool,
    ) -> Result<Client, Error> {
        let typed_host = url.host_str().filter(|_| typed && url.host() == spec.url.host());
        if typed_host.is_none() {
            self.policy.check_literal(url).map_err(|refused| failures::refused(&refused))?;
            if let Some(name) = url.domain().filter(|_| spec.proxy.is_some()) {
                // Boxed, so that direct requests do not carry its state.
                Box::pin(self.policy.check_proxied(name))
                    .await
                    .map_err(|why| failures::not_proxied(name, &why))?;
            }
        }
        let key = ClientKey {
            tls: spec.proxy.iter().chain([url]).any(|url| url.scheme() == "https"),
            pooled,
            http1_only,
            proxy: spec.proxy.clone(),
            typed_host: typed_host.map(str::to_owned),
        };
        if let Some(client) = self.by_key.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(client.clone());
        }
        Box::pin(self.add(key)).await
    }

    /// A client for a server of the operator's own, at whatever address. It keeps no connection open.
    pub async fn for_own_server(&self, uri: &Uri) -> Result<Client, Error> {
        let tls = uri.scheme_str() == Some("https");
        let typed_host = uri.host().map(str::to_ascii_lowercase);
        self.add(ClientKey { tls, pooled: false, http1_only: true, proxy: None, typed_host }).await
    }

    /// The request for one hop. The feed's own `headers` take precedence over those that are added here.
    pub fn request(
        &self,
        url: &Url,
        spec: &HttpSpec,
        mut headers: HeaderMap,
        body: Option<&Bytes>,
    ) -> Result<Request<Full<Bytes>>, Error> {
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip, deflate, br, zstd"));
        headers.entry(USER_AGENT).or_insert_with(|| self.user_agent.clone());
        // Only a redirect's URL can still hold credentials.
        if let Some(login) = url_login(url) {
            headers.entry(AUTHORIZATION).or_insert(login);
        }
        // A proxy reads the request itself only if there is no tunnel.
        let proxy = spec.proxy.as_ref().filter(|proxy| is_http(proxy) && url.scheme() == "http");
        if let Some(login) = proxy.and_then(url_login) {
            headers.entry(PROXY_AUTHORIZATION).or_insert(login);
        }
        let target = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
        let mut request = Request::new(Full::new(body.cloned().unwrap_or_default()));
        if body.is_some() {
            *request.method_mut() = Method::POST;
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        *request.uri_mut() = Uri::try_from(target).map_err(failures::unusable_url)?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    /// The TLS settings with the shared trust store.
    pub async fn trust(&self) -> Result<&ClientConfig, Error> {
        self.tls.get_or_try_init(|| tls::load_trust(self.ca_file.clone())).await
    }

    /// Opens a plain connection to an FTP or SFTP server, unless the address policy refuses it.
    pub async fn connect(&self, spec: &FileServerSpec, typed: bool) -> Result<TcpStream, Error> {
        if !typed {
            self.policy.check_literal(&spec.host).map_err(|refused| failures::refused(&refused))?;
        }
        let policy = self.policy.trusting(typed.then(|| spec.host_name().to_owned()).into_iter().collect());
        let address = Uri::try_from(format!("tcp://{}:{}", spec.host_name(), spec.port))
            .map_err(failures::unusable_url)?;
        match tokio::time::timeout(self.connect_timeout, tcp(policy, self.connect_timeout).call(address))
            .await
        {
            Ok(connected) => connected.map(TokioIo::into_inner).map_err(|error| failures::connecting(&error)),
            Err(elapsed) => Err(failures::connecting(&elapsed)),
        }
    }

    async fn add(&self, key: ClientKey) -> Result<Client, Error> {
        let tls = if key.tls { self.trust().await?.clone() } else { tls::without_trust()? };
        let mut by_key = self.by_key.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = by_key.get(&key) {
            return Ok(client.clone());
        }
        if by_key.len() >= MAX_CLIENTS {
            by_key.retain(|key, _| key.proxy.is_none() && key.typed_host.is_none());
        }
        let client = self.build(&key, tls);
        by_key.insert(key, client.clone());
        Ok(client)
    }

    fn build(&self, key: &ClientKey, mut tls: ClientConfig) -> Client {
        if key.http1_only {
            tls.alpn_protocols.retain(|protocol| protocol != b"h2");
        }
        let proxy_host = key.proxy.as_ref().and_then(Url::host_str).map(str::to_owned);
        let route = Route {
            policy: self.policy.trusting(proxy_host.into_iter().chain(key.typed_host.clone()).collect()),
            tls: Arc::new(tls),
            proxy: key.proxy.clone(),
            user_agent: self.user_agent.clone(),
            timeout: self.connect_timeout,
            budget: self.budget.clone(),
        };
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        if key.http1_only {
            builder.http1_max_headers(MAX_HEADERS);
        }
        let client = builder
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .pool_max_idle_per_host(if key.pooled { usize::MAX } else { 0 })
            .http2_initial_connection_window_size(HTTP2_WINDOW)
            // Sloppy servers get the leniency that browsers give them.
            .http1_title_case_headers(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .http2_max_header_list_size(MAX_HEADER_BYTES)
            .build(Connector(Arc::new(route)));
        Arc::new(client)
    }
}

/// Gets a short plain-HTTP reply from a server of the operator's own, such as the daemon's health probe, and
/// returns its status and text. It uses no proxy, no trust store and no address policy.
pub async fn get_text(url: &str, timeout: Duration) -> Result<(u16, String), Error> {
    let uri = Uri::try_from(url).map_err(failures::unusable_url)?;
    let getting = async {
        let client = legacy::Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
        let response = client.get(uri).await.map_err(|error| failures::request(&error))?;
        let status = response.status().as_u16();
        let body = response.collect().await.map_err(|error| failures::cut_short(0, None, Some(&error)))?;
        Ok((status, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
    };
    tokio::time::timeout(timeout, getting).await.unwrap_or_else(|_| Err(failures::no_reply_within(timeout)))
}
