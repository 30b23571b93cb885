//! The `credential_hosts` setting.

use serde::{Deserialize, Deserializer, Serialize, de};
use url::Host;

use crate::Names;

/// The hosts that may be sent the credentials of `[defaults]` or of a profile.
///
/// A pattern is a host, `*.domain` or `*`. With `!` before it, it denies. The first one that matches decides.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CredentialHosts(Vec<String>);

impl CredentialHosts {
    /// Allows every host.
    pub fn all() -> CredentialHosts {
        CredentialHosts(vec!["*".to_owned()])
    }

    /// The patterns, in their order.
    pub fn patterns(&self) -> &[String] {
        &self.0
    }

    /// Whether `host` gets the credentials, or `None` if no pattern matches it.
    pub fn decide(&self, host: &str) -> Option<bool> {
        let matches = |pattern: &str| match pattern.strip_prefix('*') {
            Some(ending) => host.ends_with(ending),
            None => host == pattern,
        };
        let first = self.0.iter().find(|pattern| matches(pattern.trim_start_matches('!')))?;
        Some(!first.starts_with('!'))
    }
}

impl<'de> Deserialize<'de> for CredentialHosts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong = || de::Error::custom("each must be a host without a port, \"*.domain\" or \"*\"");
        let patterns = Names::deserialize(deserializer)?.0;
        patterns.iter().map(|it| canonical(it).ok_or_else(wrong)).collect::<Result<_, _>>().map(Self)
    }
}

/// The pattern with its host spelled as in a parsed URL.
fn canonical(pattern: &str) -> Option<String> {
    let pattern = pattern.trim();
    let wildcard = pattern.strip_prefix('!').unwrap_or(pattern);
    if wildcard == "*" {
        return Some(pattern.to_owned());
    }
    let name = wildcard.strip_prefix("*.").unwrap_or(wildcard);
    let host = Host::parse(name.trim_end_matches('.')).ok().filter(|_| !name.contains(['*', '!']))?;
    Some(format!("{}{host}", &pattern[..pattern.len() - name.len()]))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pattern_covers_whole_labels_and_the_first_match_decides() {
        let hosts: CredentialHosts =
            from_value(json!(["!old.partner.example", "*.Partner.example", "bücher.example."])).unwrap();
        for (host, want) in [
            ("a.b.partner.example", Some(true)),
            ("xn--bcher-kva.example", Some(true)),
            ("old.partner.example", Some(false)),
            ("notpartner.example", None),
            ("partner.example.other.example", None),
        ] {
            assert_eq!(hosts.decide(host), want, "{host}");
        }
        for wrong in ["https://a.example", "a.example:8080", "*partner.example", "a.*", ""] {
            assert!(from_value::<CredentialHosts>(json!([wrong])).is_err(), "{wrong}");
        }
    }
}
