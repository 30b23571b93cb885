//! The only place where HTTP clients and the trust store are built.
//!
//! Nearly every request shares one client. reqwest fixes the proxy and the resolver per client, and a
//! connection opened for a trusted host must not be reused without that trust, so each [`ClientKey`] has its
//! own. They all share the trust store and the TLS sessions.

#![expect(clippy::disallowed_methods, reason = "this is the module that builds the clients")]

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use feedmill_model::{Code, Error};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::{Client, Proxy, redirect};
use rustls::client::{Resumption, WantsClientCert};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;
use url::Url;

use crate::address::AddressPolicy;
use crate::config::{FetchConfig, config_error};
use crate::errors;
use crate::keep_alive::POOL_IDLE_TIMEOUT;
use crate::source::HttpSpec;

/// How many hosts' TLS sessions are kept for resumption. Each holds its certificate chain, a few KiB.
const TLS_HOSTS: usize = 2048;
/// rustls sizes its cache in tickets, and counts this many for a host.
const TICKETS_PER_HOST: usize = 8;
/// The most clients that are kept. Without a limit, proxy URLs that carry a session id would add clients for
/// ever.
const MAX_CLIENTS: usize = 256;

/// What sets one client apart from another.
#[derive(PartialEq, Eq, Hash)]
struct ClientKey {
    /// Whether the client loads the trust store. Plain HTTP skips it, and so also works on a machine that has
    /// none.
    tls: bool,
    /// Whether connections are kept for later requests.
    pooled: bool,
    proxy: Option<Url>,
    typed_host: Option<String>,
}

pub struct Clients {
    policy: AddressPolicy,
    ca_file: Option<PathBuf>,
    user_agent: HeaderValue,
    connect_timeout: Duration,
    tls: OnceCell<ClientConfig>,
    by_key: RwLock<HashMap<ClientKey, Client>>,
}

impl Clients {
    pub fn new(config: &FetchConfig) -> Result<Self, Error> {
        Ok(Self {
            policy: AddressPolicy::new(config)?,
            ca_file: config.ca_file.clone(),
            user_agent: config.user_agent_header()?,
            connect_timeout: config.connect_timeout.0,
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
    ) -> Result<Client, Error> {
        let typed_host = url.host_str().filter(|_| typed && url.host() == spec.url.host());
        if typed_host.is_none() {
            self.policy.check_literal(url).map_err(|refused| errors::refused(&refused))?;
        }
        let key = ClientKey {
            tls: spec.proxy.iter().chain([url]).any(|url| url.scheme() == "https"),
            pooled,
            proxy: spec.proxy.clone(),
            typed_host: typed_host.map(str::to_owned),
        };
        if let Some(client) = self.by_key.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(client.clone());
        }
        Box::pin(self.add(key)).await
    }

    async fn add(&self, key: ClientKey) -> Result<Client, Error> {
        let tls = if key.tls {
            self.tls.get_or_try_init(|| load_trust(self.ca_file.clone())).await?.clone()
        } else {
            finish_tls(start_tls()?.with_root_certificates(RootCertStore::empty()))
        };
        let mut by_key = self.by_key.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = by_key.get(&key) {
            return Ok(client.clone());
        }
        if by_key.len() >= MAX_CLIENTS {
            by_key.retain(|key, _| key.proxy.is_none() && key.typed_host.is_none());
        }
        let client = self.build(&key, tls).map_err(|error| errors::internal(error.without_url()))?;
        by_key.insert(key, client.clone());
        Ok(client)
    }

    fn build(&self, key: &ClientKey, tls: ClientConfig) -> reqwest::Result<Client> {
        let proxy_host = key.proxy.as_ref().and_then(Url::host_str).map(str::to_owned);
        let trusted = proxy_host.into_iter().chain(key.typed_host.clone()).collect();
        let encodings = (ACCEPT_ENCODING, HeaderValue::from_static("gzip, deflate, br, zstd"));
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .dns_resolver(self.policy.trusting(trusted))
            .redirect(redirect::Policy::none())
            .default_headers(HeaderMap::from_iter([encodings]))
            .user_agent(self.user_agent.clone())
            .connect_timeout(self.connect_timeout)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .pool_max_idle_per_host(if key.pooled { usize::MAX } else { 0 })
            // Any crate in the build could switch decoding on through a feature.
            .no_gzip()
            .no_deflate()
            .no_brotli()
            .no_zstd()
            // Sloppy servers get the leniency that browsers give them.
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            // A proxy from the environment would resolve names outside the address policy.
            .no_proxy();
        if let Some(proxy) = &key.proxy {
            builder = builder.proxy(Proxy::all(proxy.clone())?);
        }
        builder.build()
    }
}

/// Gets a short plain-HTTP reply from a server of the operator's own, such as the daemon's health probe, and
/// returns its status and text. It uses no proxy, no trust store and no address policy.
pub async fn get_text(url: &str, timeout: Duration) -> Result<(u16, String), Error> {
    let tls = finish_tls(start_tls()?.with_root_certificates(RootCertStore::empty()));
    let getting = async {
        let client = Client::builder().tls_backend_preconfigured(tls).no_proxy().timeout(timeout).build()?;
        let response = client.get(url).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    };
    getting.await.map_err(|error| errors::request(&error))
}

/// Reads the system's roots and ours, which takes long enough to keep it off tokio's workers.
async fn load_trust(ca_file: Option<PathBuf>) -> Result<ClientConfig, Error> {
    let load = move || {
        let extra = ca_file.as_deref().map(read_roots).transpose()?.unwrap_or_default();
        let builder = start_tls()?;
        let verifier =
            Verifier::new_with_extra_roots(extra, builder.crypto_provider().clone()).map_err(|error| {
                Error::new(Code::Tls, format!("the trust store could not be loaded: {error}"))
                    .hint("install the package ca-certificates, or set `ca_file` under [fetch]")
            })?;
        // The platform's verifier is a full one; `dangerous` is just how rustls accepts it.
        let mut config = finish_tls(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)));
        config.resumption = Resumption::in_memory_sessions(TLS_HOSTS * TICKETS_PER_HOST);
        Ok(config)
    };
    tokio::task::spawn_blocking(load).await.map_err(errors::internal)?
}

fn start_tls() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    builder.with_safe_default_protocol_versions().map_err(errors::internal)
}

fn finish_tls(builder: ConfigBuilder<ClientConfig, WantsClientCert>) -> ClientConfig {
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}

pub fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let wrong = |cause: &dyn Display| {
        config_error("ca_file", &format!("{}: {cause}", path.display()))
            .hint("name a readable file of PEM certificates (-----BEGIN CERTIFICATE-----)")
    };
    let pem = std::fs::read(path).map_err(|error| wrong(&error))?;
    let roots: Vec<_> =
        CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>().map_err(|error| wrong(&error))?;
    match RootCertStore::empty().add_parsable_certificates(roots.iter().cloned()) {
        (0, 0) => Err(wrong(&"it holds no certificate")),
        (_, 0) => Ok(roots),
        _ => Err(wrong(&"a certificate in it is damaged")),
    }
}
