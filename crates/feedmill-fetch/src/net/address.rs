//! Which addresses may be connected to: public ones, and those that the operator allows.
//!
//! A name is judged by the addresses it resolves to, and only those that pass are dialled, so a second
//! look-up cannot swap them. An IP literal skips the resolver, so the URL of each hop is checked too.
//!
//! A proxy looks names up by itself, so for a proxied request the name is judged beforehand, as well as it can be
//! from here.

use std::error::Error as StdError;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::Error;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use url::{Host, Url};

use crate::config::{FetchConfig, config_error};
use crate::net::dns::Dns;

const fn v4(a: u8, b: u8, c: u8, bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), bits)
}

const fn v6(a: u16, b: u16, bits: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), bits)
}

const RESERVED_V4: [Ipv4Net; 14] = [
    v4(0, 0, 0, 8),       // this host
    v4(10, 0, 0, 8),      // private
    v4(100, 64, 0, 10),   // carrier-grade NAT
    v4(127, 0, 0, 8),     // loopback
    v4(169, 254, 0, 16),  // link-local, where clouds keep their metadata
    v4(172, 16, 0, 12),   // private
    v4(192, 0, 0, 24),    // protocol assignments
    v4(192, 0, 2, 24),    // documentation
    v4(192, 88, 99, 24),  // 6to4 relays
    v4(192, 168, 0, 16),  // private
    v4(198, 18, 0, 15),   // benchmarking
    v4(198, 51, 100, 24), // documentation
    v4(203, 0, 113, 24),  // documentation
    v4(224, 0, 0, 3),     // multicast, future use and broadcast
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const RESERVED_V6: [Ipv6Net; 3] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x3fff, 0, 20),     // documentation
];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const SIX_TO_FOUR: Ipv6Net = v6(0x2002, 0, 16);

/// The domains in which no name is public: those that are reserved for private use, and those in common use for it.
const PRIVATE_DOMAINS: [&str; 10] =
    ["localhost", "localdomain", "local", "internal", "home.arpa", "lan", "home", "corp", "intranet", "svc"];
/// How long a proxied request waits for a look-up here. Behind a proxy, this machine's DNS may never answer.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Decides which addresses one client may connect to.
#[derive(Clone)]
pub struct AddressPolicy {
    dns: Arc<Dns>,
    allowed: Arc<[IpNet]>,
    /// Hosts that the operator named, which may have any address.
    trusted: Vec<String>,
}

impl AddressPolicy {
    pub fn new(config: &FetchConfig) -> Result<Self, Error> {
        let allowed =
            config.allow_networks.iter().map(|text| parse_network(text)).collect::<Result<_, _>>()?;
        let dns = Arc::new(Dns::new(&config.nameservers, config.concurrency)?);
        Ok(Self { dns, allowed, trusted: Vec::new() })
    }

    pub fn trusting(&self, hosts: Vec<String>) -> Self {
        Self { trusted: hosts, ..self.clone() }
    }

    /// Refuses an IP literal that is not allowed. A name is left to the resolver.
    pub fn check_literal(&self, url: &Url) -> Result<(), Refused> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return Ok(()),
        };
        if self.allows(address) { Ok(()) } else { Err(Refused(address)) }
    }

    /// Refuses a name that a proxy must not be asked for. Any of its addresses counts, since the proxy chooses. A
    /// name that does not resolve here passes unless it is plainly private, since only the proxy may know it.
    pub async fn check_proxied(&self, name: &str) -> Result<(), ProxiedRefusal> {
        let found = tokio::time::timeout(PROXIED_LOOKUP_TIMEOUT, self.dns.lookup(name)).await;
        let found = found.ok().and_then(Result::ok).unwrap_or_default();
        match found.iter().map(SocketAddr::ip).find(|address| !self.allows(*address)) {
            Some(address) => Err(ProxiedRefusal::Address(Refused(address))),
            None if found.is_empty() && is_private_name(name) => Err(ProxiedRefusal::PrivateName),
            None => Ok(()),
        }
    }

    /// Looks a name up, and returns those of its addresses that may be dialled.
    pub async fn addresses(&self, name: &str) -> Result<Vec<SocketAddr>, Box<dyn StdError + Send + Sync>> {
        // For a `socks5` proxy, reqwest asks even about an IP literal.
        let found = match name.trim_matches(['[', ']']).parse() {
            Ok(address) => vec![SocketAddr::new(address, 0)],
            Err(_) => self.dns.lookup(name).await?,
        };
        Ok(self.filter(name, found)?)
    }

    fn allows(&self, address: IpAddr) -> bool {
        let is_listed = |address| self.allowed.iter().any(|network| network.contains(&address));
        is_public(address) || is_listed(address) || is_listed(address.to_canonical())
    }

    /// Those of a name's addresses that may be dialled.
    fn filter(&self, name: &str, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Refused> {
        let first = found.first().map(SocketAddr::ip);
        if !self.trusted.iter().any(|host| host == name) {
            found.retain(|socket| self.allows(socket.ip()));
        }
        first.filter(|_| found.is_empty()).map_or(Ok(found), |address| Err(Refused(address)))
    }
}

/// An address that the policy does not allow.
#[derive(Debug, PartialEq)]
pub struct Refused(pub IpAddr);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not a public address", self.0)
    }
}

impl StdError for Refused {}

/// Why a proxy is not asked for a name.
pub enum ProxiedRefusal {
    Address(Refused),
    /// The name is private, and has no address here that `allow_networks` could list.
    PrivateName,
}

/// A name without a dot is private too, because the proxy would complete it with its own domain.
fn is_private_name(name: &str) -> bool {
    let name = name.trim_end_matches('.');
    let is_within = |domain: &&str| name.strip_suffix(*domain).is_some_and(|rest| rest.ends_with('.'));
    !name.contains('.') || PRIVATE_DOMAINS.iter().any(is_within)
}

pub fn parse_network(text: &str) -> Result<IpNet, Error> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
        config_error("allow_networks", &format!("{text:?} is not a network"))
            .hint("write it like \"10.0.0.0/8\", \"fd00::/8\" or \"192.168.1.20\"")
    })
}

/// An IPv6 address that wraps an IPv4 one is as public as what it wraps.
fn is_public(address: IpAddr) -> bool {
    let wrapped = |bits: u128| is_public(Ipv4Addr::from_bits(bits as u32).into());
    match address.to_canonical() {
        IpAddr::V4(address) => !RESERVED_V4.iter().any(|network| network.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => wrapped(address.to_bits()),
        IpAddr::V6(address) if SIX_TO_FOUR.contains(&address) => wrapped(address.to_bits() >> 80),
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address) && !RESERVED_V6.iter().any(|network| network.contains(&address))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_addresses_are_public() {
        let public = "1.1.1.1 172.32.0.1 100.128.0.1 223.255.255.255 2606:4700::1 ::ffff:8.8.8.8 \
            64:ff9b::808:808 2002:808:808::1";
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.255.255 192.168.0.1 198.19.0.1 \
            224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::7f00:1 64:ff9b:1::1 \
            2002:a00:1::1 2001::1 2001:db8::1 fc00::1 fe80::1 ff02::1";
        for (addresses, want) in [(public, true), (private, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), want, "{address}");
            }
        }
    }

    #[test]
    fn a_literal_is_judged_however_it_is_spelled() {
        let allow_networks = vec!["10.1.0.0/16".into(), "192.168.0.7".into()];
        let policy = AddressPolicy::new(&FetchConfig { allow_networks, ..FetchConfig::default() }).unwrap();
        let passes = |host| policy.check_literal(&format!("http://{host}/").parse().unwrap()).is_ok();
        assert_eq!(["10.1.2.3", "[::ffff:10.1.2.3]", "192.168.0.7", "a.example"].map(passes), [true; 4]);
        assert_eq!(
            ["10.2.0.1", "2130706433", "0x7f.1", "127.1", "[::1]", "192.168.0.8"].map(passes),
            [false; 6]
        );
    }

    #[test]
    fn a_name_keeps_only_its_allowed_addresses_unless_it_is_trusted() {
        let policy =
            AddressPolicy::new(&FetchConfig::default()).unwrap().trusting(vec!["nas.example".into()]);
        let [private, public] = ["10.0.0.1:0", "1.1.1.1:0"].map(|text| text.parse::<SocketAddr>().unwrap());
        assert_eq!(policy.filter("a.example", vec![private, public]), Ok(vec![public]));
        assert_eq!(policy.filter("a.example", vec![private]), Err(Refused(private.ip())));
        assert_eq!(policy.filter("nas.example", vec![private]), Ok(vec![private]));
    }
}
