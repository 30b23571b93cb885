//! The list of tables, and those that belong to the binary itself: `[admin]`, `[websub]`, `[log]` and `[trace]`.

use std::net::SocketAddr;

use feedmill_engine::ScanConfig;
use feedmill_fetch::FetchConfig;
use feedmill_model::{Error, MaskedUrl, Secret};
use feedmill_queue::SinkConfig;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::keys::{config_error, keys};

/// The tables, each with its keys' defaults. `[defaults]` takes any feed setting and is not among them.
pub fn tables() -> [(&'static str, Map<String, Value>); 7] {
    [
        ("sink", keys::<SinkConfig>()),
        ("fetch", keys::<FetchConfig>()),
        ("scan", keys::<ScanConfig>()),
        ("admin", keys::<AdminConfig>()),
        ("websub", keys::<WebSubConfig>()),
        ("log", keys::<LogConfig>()),
        ("trace", keys::<TraceConfig>()),
    ]
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminConfig {
    pub listen: Option<SocketAddr>,
    pub token: Option<Secret>,
}

impl AdminConfig {
    pub fn check(&self) -> Vec<Error> {
        let is_wrong = |token: &&str| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic());
        let error = config_error("`admin.token`: it must be ASCII without spaces")
            .hint("make one with `openssl rand -hex 24`");
        Vec::from_iter(self.token.as_ref().map(Secret::expose).filter(is_wrong).map(|_| error))
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSubConfig {
    pub listen: Option<SocketAddr>,
    pub url: Option<MaskedUrl>,
}

impl WebSubConfig {
    pub fn check(&self) -> Vec<Error> {
        let cause = match (&self.listen, &self.url) {
            (Some(_), None) => "`websub.listen`: it needs `url` too",
            (None, Some(_)) => "`websub.url`: it needs `listen` too",
            (_, Some(url)) if !is_http(url) || url.expose().contains(['?', '#']) => {
                "`websub.url`: it is no HTTP URL without a query"
            }
            _ => return Vec::new(),
        };
        vec![
            config_error(cause).hint(
                "set listen = \"0.0.0.0:9465\", and `url` to the address at which hubs reach that port",
            ),
        ]
    }
}

fn is_http(url: &MaskedUrl) -> bool {
    url.address().is_some_and(|address| address.starts_with("http:"))
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    pub level: LogLevel,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl From<LogLevel> for tracing::Level {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TraceConfig {
    pub endpoint: Option<MaskedUrl>,
}

impl TraceConfig {
    pub fn check(&self) -> Vec<Error> {
        if self.endpoint.is_some() && !cfg!(feature = "otlp") {
            let error = config_error("`trace.endpoint`: this build cannot export traces");
            return vec![error.hint("build Feedmill with the Cargo feature `otlp`, or remove the key")];
        }
        let error = config_error("`trace.endpoint`: it is no HTTP URL")
            .hint("give one such as \"http://localhost:4318\"");
        Vec::from_iter(self.endpoint.as_ref().filter(|url| !is_http(url)).map(|_| error))
    }
}
