//! Parses `url` and the TLS settings into the options for connecting to Redis.

use std::fs;
use std::path::{Path, PathBuf};

use feedmill_model::{Error, MaskedUrl};
use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo,
    TlsCertificates,
};
use url::Url;

use crate::SinkConfig;
use crate::config::config_error;

const URL_HINT: &str = "write it like \"redis://127.0.0.1:6379/0\", \"rediss://…\", \"unix:///run/redis.sock\" or \
    \"redis+sentinel://host1,host2/mymaster\"; a password's special characters need percent-encoding";
const SENTINEL_PORT: u16 = 26379;

/// A server's host and port. A Unix socket has its path and port 0.
pub type ServerAddress = (String, u16);

#[derive(Clone)]
pub struct ConnectionOptions {
    /// The URL's hosts: one server, some nodes of a cluster, or the Sentinels.
    pub seeds: Vec<ServerAddress>,
    pub sentinel: Option<Sentinel>,
    pub masked_url: String,
    /// How to reach the first seed. The other servers differ only in host and port.
    info: ConnectionInfo,
    ca_file: Option<PathBuf>,
    cert_and_key: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
pub struct Sentinel {
    pub master: String,
    pub login: RedisConnectionInfo,
}

impl ConnectionOptions {
    pub fn new(config: &SinkConfig) -> Result<Self, Error> {
        let url = config
            .url
            .as_ref()
            .map(MaskedUrl::expose)
            .ok_or_else(|| config_error("url", "it is missing", URL_HINT))?;
        // The error does not quote the URL, because a password cannot be masked in a URL that does not parse.
        let mut options =
            Self::parse(url).ok_or_else(|| config_error("url", "it is not a Redis URL", URL_HINT))?;
        let files =
            [("ca_file", &config.ca_file), ("cert_file", &config.cert_file), ("key_file", &config.key_file)];
        if let Some((key, _)) = files.iter().find(|(_, file)| file.is_some())
            && !matches!(options.info.addr(), ConnectionAddr::TcpTls { .. })
        {
            return Err(config_error(key, "`url` does not use TLS", "start `url` with rediss://"));
        }
        if config.cert_file.is_some() != config.key_file.is_some() {
            return Err(config_error(
                "cert_file",
                "it goes together with `key_file`",
                "set both, or neither",
            ));
        }
        options.ca_file = config.ca_file.clone();
        options.cert_and_key = config.cert_file.clone().zip(config.key_file.clone());
        Ok(options)
    }

    /// Parses a URL that may list several hosts. URL parsers accept only one, so each host is parsed in its
    /// own copy of the URL.
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").or_else(|| text.split_once(':'))?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let plain_scheme = scheme.strip_suffix("+sentinel");
        let mut infos = Vec::new();
        let mut sentinel = None;
        let mut masked_url = None;
        for host in hosts.split(',') {
            let text = format!("{}://{login}{host}{tail}", plain_scheme.unwrap_or(scheme));
            let mut url = Url::parse(&text).ok()?;
            masked_url.get_or_insert_with(|| {
                let masked = MaskedUrl::from(format!("{scheme}://{login}{host}{tail}")).to_string();
                // Restore the list of hosts after the `@`, because the user name may contain the host's name.
                let (before, after) = masked.split_at(masked.find('@').unwrap_or(scheme.len()));
                [before, &after.replacen(host, hosts, 1)].concat()
            });
            if plain_scheme.is_some() {
                sentinel = Some(take_sentinel(&mut url)?);
            }
            infos.push(url.into_connection_info().ok()?);
        }
        let seeds = infos.iter().map(|info| match info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (host.clone(), *port)
            }
            socket => (socket.to_string(), 0),
        });
        let seeds = seeds.collect();
        let info = infos.swap_remove(0).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Some(Self { seeds, sentinel, masked_url: masked_url?, info, ca_file: None, cert_and_key: None })
    }

    /// The user, password and database of the servers that hold data.
    pub fn login(&self) -> &RedisConnectionInfo {
        self.info.redis_settings()
    }

    /// Builds a client for one server. The certificate files are read each time, so that renewing them needs
    /// no restart.
    pub fn build_client(&self, node: &ServerAddress, login: &RedisConnectionInfo) -> Result<Client, Error> {
        let mut address = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
            (*host, *port) = node.clone();
        }
        let info = self.info.clone().set_addr(address).set_redis_settings(login.clone());
        if self.ca_file.is_none() && self.cert_and_key.is_none() {
            return Client::open(info).map_err(|_| config_error("url", "it is not a Redis URL", URL_HINT));
        }
        let root_cert =
            self.ca_file.as_ref().map(|file| read_pem("ca_file", file, "CERTIFICATE")).transpose()?;
        let mut client_tls = None;
        if let Some((cert, key)) = &self.cert_and_key {
            let client_cert = read_pem("cert_file", cert, "CERTIFICATE")?;
            let client_key = read_pem("key_file", key, "PRIVATE KEY")?;
            client_tls = Some(ClientTlsConfig { client_cert, client_key });
        }
        Client::build_with_tls(info, TlsCertificates { client_tls, root_cert }).map_err(|error| {
            let key = if self.ca_file.is_some() { "ca_file" } else { "cert_file" };
            config_error(key, &error.to_string(), "check `ca_file`, `cert_file` and `key_file`")
        })
    }
}

/// Removes the master's name and the Sentinels' login from a Sentinel URL, leaving an ordinary Redis URL.
fn take_sentinel(url: &mut Url) -> Option<Sentinel> {
    let path = url.path().trim_matches('/').to_owned();
    let (master, database) = path.split_once('/').unwrap_or((&path, "0"));
    url.set_path(database);
    url.set_port(url.port().or(Some(SENTINEL_PORT))).ok()?;
    let mut login = RedisConnectionInfo::default();
    for (name, value) in url.query_pairs() {
        login = match &*name {
            "sentinel_username" => login.set_username(value),
            "sentinel_password" => login.set_password(value),
            _ => return None,
        };
    }
    (!master.is_empty()).then(|| Sentinel { master: master.to_owned(), login })
}

fn read_pem(key: &str, file: &Path, label: &str) -> Result<Vec<u8>, Error> {
    let hint = format!("give the path of a PEM file that holds a {}", label.to_lowercase());
    match fs::read(file) {
        Ok(pem) if memchr::memmem::find(&pem, format!("{label}-----").as_bytes()).is_some() => Ok(pem),
        Ok(_) => Err(config_error(key, &format!("{} has no {label} block", file.display()), &hint)),
        Err(error) => Err(config_error(key, &format!("{} cannot be read: {error}", file.display()), &hint)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_servers_and_hides_secrets() {
        for (url, expected) in [
            ("redis://a", "a:6379 0 redis://a"),
            ("rediss://a:SECRET@a:1,[::1]:2", "a:1 ::1:2 0 rediss://a:***@a:1,[::1]:2"),
            ("redis://:SECRET,@x@a/3", "a:6379 3 redis://:***@a/3"),
            ("unix:///run/r.sock?db=2&pass=SECRET", "/run/r.sock:0 2 unix:///run/r.sock?db=***&pass=***"),
            ("redis+sentinel://a,b:1/main", "a:26379 b:1 main 0 redis+sentinel://a,b:1/main"),
            (
                "rediss+sentinel://:SECRET@a/main/4?sentinel_password=SECRET",
                "a:26379 main 4 rediss+sentinel://:***@a/main/4?sentinel_password=***",
            ),
        ] {
            let options = ConnectionOptions::parse(url).unwrap();
            let mut words: Vec<_> =
                options.seeds.iter().map(|(host, port)| format!("{host}:{port}")).collect();
            words.extend(options.sentinel.as_ref().map(|sentinel| sentinel.master.clone()));
            words.extend([options.login().db().to_string(), options.masked_url]);
            assert_eq!(words.join(" "), expected);
        }
        for url in
            ["", "a:1", "redis://a,", "redis://a:x", "redis+sentinel://a", "redis+sentinel://a/m?pass=1"]
        {
            assert!(ConnectionOptions::parse(url).is_none(), "{url}");
        }
    }
}
