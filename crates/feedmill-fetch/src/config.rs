//! The `[fetch]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use feedmill_model::{Code, Error, Size, Span};
use feedmill_spool::SpoolDir;
use http::header::HeaderValue;
use serde::{Deserialize, Serialize};

/// The limits and timeouts that all downloads share.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FetchConfig {
    /// The most downloads at once.
    pub concurrency: usize,
    /// The most downloads at once from one host.
    pub per_host: usize,
    /// Overrides for `example.com`, or for all of its subdomains as `*.example.com`.
    pub hosts: BTreeMap<String, HostConfig>,
    /// Networks or single addresses that may be fetched from although they are not public.
    pub allow_networks: Vec<String>,
    /// DNS servers to ask in place of the system's, each an address with an optional port.
    pub nameservers: Vec<String>,
    /// PEM roots to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// Where large bodies wait to be read. The default is the system's temporary folder.
    pub spool: Option<PathBuf>,
    /// Large downloads wait rather than leave less than this free on the spool's disk.
    /// The default is 5% of the disk, up to 1 GiB.
    pub spool_reserve: Option<Size>,
    /// The `User-Agent` header.
    pub user_agent: String,
    /// The time allowed for DNS, TCP and TLS together.
    pub connect_timeout: Span,
    /// The time allowed for the reply to begin. It is long because some shops generate the feed on request.
    pub first_byte_timeout: Span,
    /// The time allowed for each further piece of the body.
    pub idle_timeout: Span,
}

/// One `[fetch.hosts."name"]` table.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct HostConfig {
    /// The most downloads at once from each host that the name matches.
    pub per_host: usize,
    /// Whether all the hosts that a pattern matches count as one, and so share that limit and any pause.
    #[serde(default)]
    pub shared: bool,
}

impl Default for FetchConfig {
    fn default() -> Self {
        Self {
            concurrency: 512,
            per_host: 8,
            hosts: BTreeMap::new(),
            allow_networks: Vec::new(),
            nameservers: Vec::new(),
            ca_file: None,
            spool: None,
            spool_reserve: None,
            user_agent: concat!("Feedmill/", env!("CARGO_PKG_VERSION")).to_owned(),
            connect_timeout: Span(Duration::from_secs(20)),
            first_byte_timeout: Span(Duration::from_secs(300)),
            idle_timeout: Span(Duration::from_secs(120)),
        }
    }
}

impl FetchConfig {
    /// The name under which a [`host`](crate::host) is limited and paused, and the most downloads at once under that
    /// name. An entry for the host's exact name takes precedence, then the longest pattern.
    pub fn host_limit<'a>(&'a self, host: &'a str) -> (&'a str, usize) {
        if self.hosts.is_empty() {
            return (host, self.per_host);
        }
        let pattern = |(dot, _)| self.hosts.get_key_value(&format!("*{}", &host[dot..]));
        match self.hosts.get_key_value(host).or_else(|| host.match_indices('.').find_map(pattern)) {
            Some((pattern, config)) => (if config.shared { pattern } else { host }, config.per_host),
            None => (host, self.per_host),
        }
    }

    /// The folder that `spool` names. Build it once, since its clones share their count of reserved space.
    pub fn spool_dir(&self) -> SpoolDir {
        SpoolDir::new(self.spool.clone(), self.spool_reserve)
    }

    pub(crate) fn user_agent_header(&self) -> Result<HeaderValue, Error> {
        HeaderValue::from_str(&self.user_agent).map_err(|_| {
            config_error("user_agent", "it holds a control character").hint("write it on one line")
        })
    }
}

pub(crate) fn config_error(key: &str, cause: &str) -> Error {
    Error::new(Code::BadConfig, format!("`fetch.{key}`: {cause}"))
}
