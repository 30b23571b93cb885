//! The only place where HTTP clients are built.
//!
//! A client has one pool and one way of connecting, and a connection that was opened for a trusted host must not be
//! reused without that trust. So nearly every request uses one of a few common clients, while each proxy and each
//! typed host has its own. They all share the trust store and the TLS sessions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use feedmill_model::Error;
use http::header::HeaderValue;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Proxy, redirect, retry};
use rustls::ClientConfig;
use url::Url;

use crate::net::address::AddressPolicy;
use crate::net::keep_alive::POOL_IDLE_TIMEOUT;
use crate::net::network::Network;
use crate::net::{failures, tls};
use crate::source::http::HttpSpec;
use crate::{FetchConfig, errors};

/// The most headers in an HTTP/1 reply. A page that repeats `Set-Cookie` can pass hyper's default of 100. Room for more
/// costs every reply 64 KiB of allocations, so only the clients for HTTP/1.1 alone have it.
const MAX_HEADERS: usize = 1024;
/// The same limit for HTTP/2, which counts bytes, and by default allows only 16 KiB.
const MAX_HEADER_BYTES: u32 = 256 << 10;
/// Without a limit, proxy URLs that carry a session id would add clients for ever.
const MAX_SPECIAL_CLIENTS: usize = 256;

/// How a request wants to be connected.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mode {
    /// Whether the connection is kept for later requests.
    pub pooled: bool,
    pub http1_only: bool,
}

/// What sets one client apart from another.
#[derive(PartialEq, Eq, Hash)]
struct ClientKey {
    mode: Mode,
    /// Whether the client loads the trust store. Plain HTTP skips it, and so also works on a machine that has
    /// none.
    tls: bool,
    proxy: Option<Url>,
    typed_host: Option<String>,
}

pub struct Clients {
    network: Arc<Network>,
    user_agent: HeaderValue,
    http2_window: u32,
    /// The clients without a proxy or a typed host, which a poll finds without a lock or a hash.
    common: [OnceLock<Client>; 8],
    special: Mutex<HashMap<ClientKey, Client>>,
}

impl Clients {
    /// `http2_window` is how much a server may send of one body before the download has taken any of it.
    pub fn new(config: &FetchConfig, network: Arc<Network>, http2_window: u32) -> Result<Self, Error> {
        Ok(Self {
            network,
            user_agent: config.user_agent_header()?,
            http2_window,
            common: Default::default(),
            special: Mutex::default(),
        })
    }

    /// The client for one hop, unless the address policy refuses its URL outright.
    pub async fn for_hop(
        &self,
        url: &Url,
        spec: &HttpSpec,
        typed: bool,
        mode: Mode,
    ) -> Result<Client, Error> {
        let policy = &self.network.policy;
        let proxy = spec.options().proxy.as_ref();
        let typed_host = url.host_str().filter(|_| typed && url.host() == spec.url.host());
        if typed_host.is_none() {
            policy.check_literal(url).map_err(|refused| failures::refused(&refused))?;
            if let Some(name) = proxy.and(url.domain()) {
                // Boxed, so that direct requests do not carry its state.
                Box::pin(policy.check_proxied(name))
                    .await
                    .map_err(|why| failures::not_proxied(name, &why))?;
            }
        }
        let key = ClientKey {
            mode,
            tls: proxy.into_iter().chain([url]).any(|url| url.scheme() == "https"),
            proxy: proxy.cloned(),
            typed_host: typed_host.map(str::to_owned),
        };
        match self.find(&key) {
            Some(client) => Ok(client),
            None => Box::pin(self.add(key)).await,
        }
    }

    /// A client for a server of the operator's own, at whatever address. It keeps no connection open.
    pub async fn for_own_server(&self, url: &Url) -> Result<Client, Error> {
        let key = ClientKey {
            mode: Mode { pooled: false, http1_only: true },
            tls: url.scheme() == "https",
            proxy: None,
            typed_host: url.host_str().map(str::to_owned),
        };
        self.add(key).await
    }

    fn find(&self, key: &ClientKey) -> Option<Client> {
        match self.common_place(key) {
            Some(place) => place.get().cloned(),
            None => self.special().get(key).cloned(),
        }
    }

    async fn add(&self, key: ClientKey) -> Result<Client, Error> {
        let tls = if key.tls { self.network.trust().await?.clone() } else { tls::without_trust()? };
        // The lock also keeps two requests from building the same common client.
        let mut special = self.special();
        let place = self.common_place(&key);
        if let Some(client) = place.map_or_else(|| special.get(&key), OnceLock::get) {
            return Ok(client.clone());
        }
        let client = self.build(&key, tls).map_err(|error| errors::internal(error.without_url()))?;
        if let Some(place) = place {
            return Ok(place.get_or_init(|| client).clone());
        }
        if special.len() >= MAX_SPECIAL_CLIENTS {
            special.clear();
        }
        special.insert(key, client.clone());
        Ok(client)
    }

    fn common_place(&self, key: &ClientKey) -> Option<&OnceLock<Client>> {
        let index =
            usize::from(key.tls) * 4 + usize::from(key.mode.pooled) * 2 + usize::from(key.mode.http1_only);
        (key.proxy.is_none() && key.typed_host.is_none()).then(|| &self.common[index])
    }

    fn special(&self) -> MutexGuard<'_, HashMap<ClientKey, Client>> {
        self.special.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that builds clients")]
    fn build(&self, key: &ClientKey, mut tls: ClientConfig) -> reqwest::Result<Client> {
        let proxy_host = key.proxy.as_ref().and_then(Url::host_str).map(str::to_owned);
        let trusted = proxy_host.into_iter().chain(key.typed_host.clone()).collect();
        let mut builder = Client::builder()
            .dns_resolver(self.network.policy.trusting(trusted))
            .no_proxy()
            .user_agent(self.user_agent.clone())
            .connect_timeout(self.network.connect_timeout)
            // Each hop and each retry has to pass the address policy and the rules for credentials.
            .redirect(redirect::Policy::none())
            // Even `never` copies each request for a retry, unless it has none left.
            .retry(retry::never().max_retries_per_request(0))
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .pool_max_idle_per_host(if key.mode.pooled { usize::MAX } else { 0 })
            .http2_initial_stream_window_size(self.http2_window)
            .http2_max_header_list_size(MAX_HEADER_BYTES)
            // Sloppy servers get the leniency that browsers give them.
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true);
        if key.mode.http1_only {
            tls.alpn_protocols.retain(|protocol| protocol != b"h2");
            builder = builder.http1_max_headers(MAX_HEADERS);
        }
        if let Some(proxy) = &key.proxy {
            builder = builder.proxy(Proxy::all(proxy.clone())?);
        }
        builder.tls_backend_preconfigured(tls).build()
    }
}

impl Resolve for AddressPolicy {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.clone();
        Box::pin(async move { Ok(Box::new(policy.addresses(name.as_str()).await?.into_iter()) as Addrs) })
    }
}
