//! Asks name servers for a host's addresses: which names to try, and how long to wait for each family.
//!
//! hickory's own `lookup_ip` would follow `ndots` through the search list first, and wait out a query that a server drops.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{ResolverConfig, ResolverOpts};
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{IntoName, Name, RecordType};
use tokio::time::timeout;

use super::address_cache::{AddressCache, Found};

/// How long the IPv6 answer may lag behind the IPv4 addresses, which is the delay that RFC 8305 recommends.
const IPV6_GRACE: Duration = Duration::from_millis(50);
/// How long an answer is awaited when going on without it is more likely to be wrong.
const LONG_GRACE: Duration = Duration::from_secs(1);

type Answer = Result<Vec<IpAddr>, NetError>;

pub struct NameServers {
    hickory: TokioResolver,
    cache: AddressCache,
    /// The domains that are appended to a name that does not resolve as it is.
    search: Vec<Name>,
}

impl NameServers {
    pub fn new(config: ResolverConfig, options: ResolverOpts) -> Result<Self, NetError> {
        let mut search = config.search().to_vec();
        if let Some(domain) = config.domain().filter(|domain| !search.contains(domain)) {
            search.insert(0, domain.clone());
        }
        let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        Ok(Self { hickory: builder.with_options(options).build()?, cache: AddressCache::default(), search })
    }

    /// Tries the name as it is before the search list, whatever `ndots` says, since nearly every feed is on a
    /// public host.
    pub async fn addresses(&self, host: &str) -> Answer {
        let name = host.into_name()?;
        let mut absolute = name.clone();
        absolute.set_fqdn(true);
        let mut absolute = pin!(self.both_families(absolute));
        if name.is_fqdn() || self.search.is_empty() {
            return absolute.await;
        }
        // A cluster that cannot reach the public DNS may never answer for the name as it is. So where `ndots` puts
        // the search list first, the list does not wait long for that answer.
        let is_list_first = usize::from(name.num_labels()) <= self.hickory.options().ndots;
        let early = if is_list_first {
            timeout(LONG_GRACE, &mut absolute).await.ok()
        } else {
            Some((&mut absolute).await)
        };
        match early {
            Some(Ok(found)) => Ok(found),
            Some(Err(error)) => Box::pin(self.search(&name)).await.ok_or(error),
            None => match Box::pin(self.search(&name)).await {
                Some(found) => Ok(found),
                None => absolute.await,
            },
        }
    }

    async fn search(&self, name: &Name) -> Option<Vec<IpAddr>> {
        for domain in &self.search {
            if let Ok(name) = name.clone().append_domain(domain)
                && let Ok(found) = self.both_families(name).await
            {
                return Some(found);
            }
        }
        None
    }

    /// Some servers drop the queries for one family, so once the other has answered, it gets only a short wait.
    /// IPv4 addresses come first, because many machines have no route for IPv6.
    async fn both_families(&self, name: Name) -> Answer {
        if let Some(addresses) = self.cache.get(&name, Instant::now()) {
            return Ok(addresses);
        }
        let ipv4 = pin!(self.one_family(name.clone(), RecordType::A));
        let ipv6 = pin!(self.one_family(name.clone(), RecordType::AAAA));
        let (first, mut slower, is_ipv4_first) = match select(ipv4, ipv6).await {
            Either::Left((answer, slower)) => (answer, slower, true),
            Either::Right((answer, slower)) => (answer, slower, false),
        };
        let grace = match &first {
            Ok(_) if is_ipv4_first => Some(IPV6_GRACE),
            Ok(_) => Some(LONG_GRACE),
            // Some servers wrongly deny a name when asked for IPv6 (RFC 4074), so only the other denial counts.
            Err(error) => (is_ipv4_first && error.is_nx_domain()).then_some(LONG_GRACE),
        };
        let second = match timeout(grace.unwrap_or(Duration::MAX), &mut slower).await {
            Ok(second) => second,
            Err(_) if first.as_ref().is_ok_and(|found| !found.addresses.iter().any(has_route)) => {
                slower.await
            }
            Err(_) => return first.map(|found| found.addresses),
        };
        let found = match if is_ipv4_first { (first, second) } else { (second, first) } {
            (Ok(ipv4), Ok(ipv6)) => Found {
                addresses: [ipv4.addresses, ipv6.addresses].concat(),
                valid_until: ipv4.valid_until.min(ipv6.valid_until),
            },
            (Ok(found), Err(error)) | (Err(error), Ok(found)) if error.is_no_records_found() => found,
            // Half an answer is not cached, since the other family may answer next time.
            (Ok(found), Err(_)) | (Err(_), Ok(found)) => return Ok(found.addresses),
            (Err(error), Err(_)) => return Err(error),
        };
        self.cache.insert(&name, found.clone(), Instant::now());
        Ok(found.addresses)
    }

    async fn one_family(&self, name: Name, family: RecordType) -> Result<Found, NetError> {
        let lookup = self.hickory.lookup(name, family).await?;
        let addresses: Vec<_> = lookup.answers().iter().filter_map(|record| record.data.ip_addr()).collect();
        if addresses.is_empty() {
            return Err("the name has no address".into());
        }
        Ok(Found { addresses, valid_until: lookup.valid_until() })
    }
}

/// Whether this machine has a route to the address. Connecting a UDP socket finds that out and sends nothing.
fn has_route(address: &IpAddr) -> bool {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    UdpSocket::bind((any, 0)).and_then(|socket| socket.connect((*address, 443))).is_ok()
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use hickory_resolver::system_conf::parse_resolv_conf;

    use super::*;

    /// A resolver with a pod's settings, and the names that its server is asked for. The server knows one public
    /// name and two services, and never answers for `shop.silent` as it is.
    async fn in_a_pod() -> (NameServers, Arc<Mutex<Vec<String>>>) {
        let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let file = "nameserver 127.0.0.1\nsearch app.svc.cluster.test svc.cluster.test cluster.test\n\
                    options ndots:5 timeout:3600\n";
        let (mut config, options) = parse_resolv_conf(file).unwrap();
        for connection in &mut config.name_servers[0].connections {
            connection.port = socket.local_addr().unwrap().port();
        }
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&asked);
        tokio::spawn(async move {
            let mut query = [0; 512];
            while let Ok((_, client)) = socket.recv_from(&mut query).await {
                let end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap();
                let name = String::from_utf8_lossy(&query[13..end]).replace(char::is_control, ".");
                log.lock().unwrap().push(name.clone());
                let exists = match name.as_str() {
                    "shop.silent" => continue,
                    "feeds.test" | "shop.namespace.svc.cluster.test" | "shop.silent.svc.cluster.test" => true,
                    _ => false,
                };
                let answers = u8::from(exists && query[end + 2] == 1);
                let head = [0x81, if exists { 0x80 } else { 0x83 }, 0, 1, 0, answers, 0, 0, 0, 0];
                let record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1].repeat(answers.into());
                socket
                    .send_to(&[&query[..2], &head, &query[12..end + 5], &record].concat(), client)
                    .await
                    .unwrap();
            }
        });
        (NameServers::new(config, options).unwrap(), asked)
    }

    #[tokio::test]
    async fn a_public_name_is_found_without_the_search_list() {
        let (resolver, asked) = in_a_pod().await;
        assert_eq!(resolver.addresses("feeds.test").await.unwrap(), [Ipv4Addr::LOCALHOST]);
        let mut asked = asked.lock().unwrap().clone();
        asked.dedup();
        assert_eq!(asked, ["feeds.test"]);
    }

    #[tokio::test]
    async fn a_name_with_one_family_is_asked_for_once_while_its_answer_is_valid() {
        let (resolver, asked) = in_a_pod().await;
        resolver.addresses("feeds.test").await.unwrap();
        // On a starved machine the first look-up may go on without its second answer.
        while resolver.cache.get(&"feeds.test.".into_name().unwrap(), Instant::now()).is_none() {
            assert!(asked.lock().unwrap().len() < 100);
            resolver.addresses("feeds.test").await.unwrap();
        }
        let queries = asked.lock().unwrap().len();
        assert_eq!(resolver.addresses("feeds.test").await.unwrap(), [Ipv4Addr::LOCALHOST]);
        assert_eq!(asked.lock().unwrap().len(), queries);
    }

    #[tokio::test]
    async fn the_search_list_finds_a_name_that_is_denied_or_ignored_as_it_is() {
        let (resolver, _) = in_a_pod().await;
        for name in ["shop.namespace", "shop.silent"] {
            assert_eq!(resolver.addresses(name).await.unwrap(), [Ipv4Addr::LOCALHOST], "{name}");
        }
        for name in ["shop.namespace.", "missing.test"] {
            assert!(resolver.addresses(name).await.unwrap_err().is_nx_domain(), "{name}");
        }
    }
}
