//! What all connections share: the address policy, the trust store and the time allowed for connecting.

use std::path::PathBuf;
use std::time::Duration;

use feedmill_model::Error;
use rustls::ClientConfig;
use tokio::sync::OnceCell;

use crate::FetchConfig;
use crate::net::address::AddressPolicy;
use crate::net::tls;

pub struct Network {
    pub policy: AddressPolicy,
    pub connect_timeout: Duration,
    ca_file: Option<PathBuf>,
    trust: OnceCell<ClientConfig>,
}

impl Network {
    pub fn new(config: &FetchConfig) -> Result<Self, Error> {
        Ok(Self {
            policy: AddressPolicy::new(config)?,
            connect_timeout: config.connect_timeout.0,
            ca_file: config.ca_file.clone(),
            trust: OnceCell::new(),
        })
    }

    /// The TLS settings with the trust store, which is loaded on first use. Clones share their TLS sessions.
    pub async fn trust(&self) -> Result<&ClientConfig, Error> {
        self.trust.get_or_try_init(|| tls::load_trust(self.ca_file.clone())).await
    }
}
