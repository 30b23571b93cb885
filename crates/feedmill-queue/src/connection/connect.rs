//! Opening a connection to one server, and waiting for it within a time limit.

use std::iter;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::FutureExt;
use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisConnectionInfo, RedisFuture, RedisResult};

use super::error::RequestError;
use super::options::{ConnectionOptions, ServerAddress};

const ANNOUNCED_ADDRESS_HINT: &str = "the server is announced by an address, so its certificate must name that \
    address or a host in `url` under [sink]; or have the cluster or the Sentinels announce host names";

/// Connects and logs in.
///
/// Clusters and Sentinels announce IP addresses by default, while certificates usually name hosts. A server that
/// is announced by an address may therefore also present a certificate for one of the URL's hosts.
pub async fn connect(
    options: &ConnectionOptions,
    node: &ServerAddress,
    login: &RedisConnectionInfo,
    timeout: Duration,
) -> Result<MultiplexedConnection, RequestError> {
    // The `redis` crate's default timeouts are too short for a large batch, so `with_timeout` replaces them.
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let open = |server: ServerAddress, config: AsyncConnectionConfig| async move {
        let client = options.build_client(&server, login)?;
        // The handshake's future is large, so it is boxed to keep it out of the future of every caller.
        with_timeout(timeout, Box::pin(client.get_multiplexed_async_connection_with_config(&config))).await
    };
    let (mut mismatch, address) = match (open(node.clone(), config.clone()).await, node.0.parse::<IpAddr>()) {
        (Err(error), Ok(address)) if error.is_name_mismatch() && !options.seeds.contains(node) => {
            (error, address)
        }
        (opened, _) => return opened,
    };
    let config = config.set_dns_resolver(FixedAddress(address));
    for (host, _) in &options.seeds {
        match open((host.clone(), node.1), config.clone()).await {
            Err(error) if error.is_name_mismatch() => {}
            opened => return opened,
        }
    }
    mismatch.error.hint = Some(ANNOUNCED_ADDRESS_HINT.into());
    Err(mismatch)
}

/// Resolves every name to one address, so that the name only decides which certificate is accepted.
struct FixedAddress(IpAddr);

impl AsyncDNSResolver for FixedAddress {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        async move { Ok(Box::new(iter::once(SocketAddr::new(self.0, port))) as _) }.boxed()
    }
}

pub async fn query<T: FromRedisValue>(
    connection: &mut MultiplexedConnection,
    command: &Cmd,
    timeout: Duration,
) -> Result<T, RequestError> {
    with_timeout(timeout, command.query_async(connection)).await
}

pub async fn with_timeout<T>(
    timeout: Duration,
    reply: impl Future<Output = RedisResult<T>>,
) -> Result<T, RequestError> {
    Ok(tokio::time::timeout(timeout, reply).await.map_err(|_| RequestError::timeout(timeout))??)
}
