//! Names to addresses, without a thread for each look-up, and remembered for as long as the answer allows.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use feedmill_model::{Error, MAX_HOST_BYTES};
use hickory_resolver::config::{NameServerConfig, ResolverConfig, ResolverOpts};
use hickory_resolver::system_conf::read_system_conf;
use url::Url;

use crate::config::config_error;
use crate::net::name_servers::NameServers;

/// hickory's cache has to hold only failed look-ups and half answers, since whole ones have a cache of their own.
const CACHED_ANSWERS: u64 = 1024;
/// How long a failed look-up is cached. It is short, because the name's owner may be fixing it.
const LONGEST_MISS: Duration = Duration::from_secs(60);

pub struct Dns {
    /// The servers to ask. If there are none, those of the system are used.
    configured: Vec<SocketAddr>,
    /// `None` if the system's DNS configuration cannot be read, in which case its own resolver is used.
    servers: OnceLock<Option<NameServers>>,
    /// Queries that may be open at once.
    queries: usize,
}

impl Dns {
    pub fn new(nameservers: &[String], concurrency: usize) -> Result<Self, Error> {
        let configured = nameservers.iter().map(|text| parse_nameserver(text)).collect::<Result<_, _>>()?;
        Ok(Self { configured, servers: OnceLock::new(), queries: concurrency.saturating_mul(2) })
    }

    pub async fn lookup(&self, name: &str) -> Result<Vec<SocketAddr>, Unresolved> {
        let is_for_system = self.configured.is_empty() && is_local(name);
        let servers = if is_for_system { None } else { self.servers.get_or_init(|| self.build()).as_ref() };
        let Some(servers) = servers else {
            let found = tokio::net::lookup_host((name, 0)).await;
            return found.map(Iterator::collect).map_err(|error| Unresolved(error.to_string()));
        };
        match servers.addresses(name).await {
            Ok(found) => Ok(found.into_iter().map(|address| SocketAddr::new(address, 0)).collect()),
            Err(error) if error.is_nx_domain() => Err(Unresolved("there is no such name".into())),
            Err(error) if error.is_no_records_found() => Err(Unresolved("the name has no address".into())),
            Err(error) => Err(Unresolved(error.to_string())),
        }
    }

    fn build(&self) -> Option<NameServers> {
        let server = |address: &SocketAddr| {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            server.connections.iter_mut().for_each(|connection| connection.port = address.port());
            server
        };
        let (config, mut options) = if self.configured.is_empty() {
            read_system_conf().ok()?
        } else {
            (
                ResolverConfig::from_name_servers(self.configured.iter().map(server).collect()),
                ResolverOpts::default(),
            )
        };
        options.cache_size = CACHED_ANSWERS;
        options.negative_max_ttl = Some(LONGEST_MISS);
        options.max_active_requests = self.queries;
        // As the system does, ask the next server only when one fails. That also spares descriptors.
        options.num_concurrent_reqs = 1;
        NameServers::new(config, options).ok()
    }
}

/// Why a name gave no address.
#[derive(Debug)]
pub struct Unresolved(String);

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unresolved {}

/// Whether the name may come from somewhere other than DNS, such as mDNS, which only the system's resolver
/// can ask.
fn is_local(name: &str) -> bool {
    !name.contains('.') || name.ends_with(".local")
}

/// Refuses a URL whose host is too long to be a name.
pub fn check_name_length(url: &Url) -> Result<(), Error> {
    match url.host_str().unwrap_or_default().trim_end_matches('.').len() {
        ..=MAX_HOST_BYTES => Ok(()),
        bytes => Err(Error::bad_setting(
            "url",
            &format!("its host has {bytes} bytes, and no name has more than {MAX_HOST_BYTES}"),
            "check that a slash follows the host",
        )),
    }
}

pub fn parse_nameserver(text: &str) -> Result<SocketAddr, Error> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(|address| (address, 53).into())).map_err(|_| {
        config_error("nameservers", &format!("{text:?} is not an address"))
            .hint("write it like \"10.0.0.2\", \"127.0.0.1:5353\" or \"[::1]:53\"")
    })
}
