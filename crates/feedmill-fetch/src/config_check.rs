//! Finds the errors in the `[fetch]` table.

use feedmill_model::Error;
use url::Host;

use crate::FetchConfig;
use crate::config::config_error;
use crate::net::address;
use crate::net::dns;
use crate::net::tls;

impl FetchConfig {
    /// Every error in the table. It reads `ca_file` and looks at `spool`, and changes nothing.
    pub fn check(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        let mut limits =
            vec![("concurrency".to_owned(), self.concurrency), ("per_host".to_owned(), self.per_host)];
        for (pattern, config) in &self.hosts {
            limits.push((format!("hosts.{pattern:?}.per_host"), config.per_host));
            errors.extend(check_pattern(pattern).err());
        }
        for (key, _) in limits.iter().filter(|(_, limit)| *limit == 0) {
            errors.push(config_error(key, "0 would stop every download").hint("set it to 1 or more"));
        }
        let timeouts = [
            ("connect_timeout", self.connect_timeout),
            ("first_byte_timeout", self.first_byte_timeout),
            ("idle_timeout", self.idle_timeout),
        ];
        for (key, _) in timeouts.iter().filter(|(_, span)| span.0.is_zero()) {
            errors.push(config_error(key, "no download is that fast").hint("set a time such as \"30s\""));
        }
        errors.extend(self.allow_networks.iter().filter_map(|text| address::parse_network(text).err()));
        errors.extend(self.nameservers.iter().filter_map(|text| dns::parse_nameserver(text).err()));
        errors.extend(self.user_agent_header().err());
        errors.extend(self.ca_file.as_deref().and_then(|path| tls::read_roots(path).err()));
        if let Some(path) = self.spool.as_ref().filter(|path| path.exists() && !path.is_dir()) {
            let cause = format!("{} is not a folder", path.display());
            errors.push(config_error("spool", &cause).hint("name a folder; it is created when first needed"));
        }
        errors
    }
}

/// A pattern must be spelled as hosts are, or it would never match.
fn check_pattern(pattern: &str) -> Result<(), Error> {
    let (star, name) = pattern.split_at(if pattern.starts_with("*.") { 2 } else { 0 });
    let hint = match Host::parse(name.trim_end_matches('.')).map(|host| host.to_string()) {
        Ok(host) if !host.contains('*') && host == name => return Ok(()),
        Ok(host) if !host.contains('*') => format!("write it as \"{star}{host}\""),
        _ => "write \"example.com\" or \"*.example.com\", without a scheme or a port".to_owned(),
    };
    Err(config_error("hosts", &format!("{pattern:?} would match no host")).hint(hint))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::Duration;

    use feedmill_model::{Code, Span};

    use super::*;
    use crate::HostConfig;

    fn hosts(limits: &[(&str, usize)]) -> BTreeMap<String, HostConfig> {
        limits
            .iter()
            .map(|&(name, per_host)| (name.to_owned(), HostConfig { per_host, shared: false }))
            .collect()
    }

    #[test]
    fn the_most_specific_host_limit_wins() {
        let hosts = hosts(&[("*.shop.example", 2), ("*.cdn.shop.example", 3), ("a.cdn.shop.example", 4)]);
        let config = FetchConfig { hosts, ..FetchConfig::default() };
        assert_eq!(config.check(), []);
        for (host, limit) in [
            ("a.cdn.shop.example", 4),
            ("b.cdn.shop.example", 3),
            ("x.y.shop.example", 2),
            ("shop.example", 8),
            ("myshop.example", 8),
            ("", 8),
        ] {
            assert_eq!(config.host_limit(host), (host, limit), "{host}");
        }
    }

    #[test]
    fn every_error_is_reported_with_a_hint() {
        let config = FetchConfig {
            concurrency: 0,
            hosts: hosts(&[
                ("https://a.example", 1),
                ("*.B.example", 1),
                ("c*.example", 1),
                ("d.example", 0),
            ]),
            allow_networks: vec!["10.0.0.0/8".into(), "::1".into(), "10.0.0.0/33".into(), "intranet".into()],
            nameservers: vec!["::1".into(), "127.0.0.1:5353".into(), "dns.example".into()],
            ca_file: Some("Cargo.toml".into()),
            spool: Some("Cargo.toml".into()),
            user_agent: "a\nb".into(),
            idle_timeout: Span(Duration::ZERO),
            ..FetchConfig::default()
        };
        let errors = config.check();
        assert_eq!(errors.len(), 12, "{errors:#?}");
        assert!(
            errors
                .iter()
                .all(|config_error| config_error.code == Code::BadConfig && config_error.hint.is_some())
        );
        assert_eq!(errors[0].hint.as_deref(), Some("write it as \"*.b.example\""));
    }
}
