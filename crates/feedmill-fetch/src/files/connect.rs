//! Opens the TCP connection to an FTP or SFTP server.

use std::error::Error as StdError;
use std::net::SocketAddr;
use std::task::{Context, Poll};
use std::time::Duration;

use feedmill_model::Error;
use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower_service::Service;

use crate::net::address::AddressPolicy;
use crate::net::failures;
use crate::net::network::Network;
use crate::source::file_server::FileServerSpec;

/// How long a connection may be silent before TCP probes it, and the time between probes.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
const PROBES: u32 = 3;

/// Connects unless the address policy refuses the server. One whose URL was `typed` may have any address.
pub async fn connect(network: &Network, spec: &FileServerSpec, typed: bool) -> Result<TcpStream, Error> {
    if !typed {
        network.policy.check_literal(&spec.host).map_err(|refused| failures::refused(&refused))?;
    }
    let policy = network.policy.trusting(Vec::from_iter(typed.then(|| spec.host_name().to_owned())));
    let address = Uri::try_from(format!("tcp://{}:{}", spec.host_name(), spec.port))
        .map_err(|error| failures::unusable_url(&error))?;
    // Despite its name, this is only TCP. It tries a host's addresses just as the HTTP clients do.
    let mut tcp = HttpConnector::new_with_resolver(AllowedAddresses(policy));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // The time is divided among a host's addresses, so that a dead one leaves some for the next.
    tcp.set_connect_timeout(Some(network.connect_timeout));
    tcp.set_keepalive(Some(PROBE_INTERVAL));
    tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
    tcp.set_keepalive_retries(Some(PROBES));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(2 * PROBE_INTERVAL));
    match timeout(network.connect_timeout, tcp.call(address)).await {
        Ok(Ok(stream)) => Ok(stream.into_inner()),
        Ok(Err(error)) => Err(failures::without_reply(&error, true)),
        Err(elapsed) => Err(failures::without_reply(&elapsed, true)),
    }
}

#[derive(Clone)]
struct AllowedAddresses(AddressPolicy);

impl Service<Name> for AllowedAddresses {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Box<dyn StdError + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let policy = self.0.clone();
        Box::pin(async move { Ok(policy.addresses(name.as_str()).await?.into_iter()) })
    }
}
