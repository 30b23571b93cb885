//! Finding the servers that hold the data: the one in the URL, a Sentinel's master, or a cluster's masters.

use std::collections::HashMap;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisConnectionInfo, RedisResult, Value};

use super::error::{LinkError, unless_refused};
use super::slots::Slots;
use super::target::{Node, Sentinel, Target};

/// The longest wait for one host while there are others to ask.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where the data is, and the connections made so far.
pub struct Servers {
    pub slots: Slots,
    pub connections: HashMap<Node, MultiplexedConnection>,
}

/// Asks the seeds in turn. One that fails goes to the back, and a cluster's masters join them, so that the
/// next search starts well and outlives the hosts in the URL.
pub async fn discover(
    target: &Target,
    seeds: &mut Vec<Node>,
    timeout: Duration,
) -> Result<Servers, LinkError> {
    let mut left = seeds.len();
    loop {
        left -= 1;
        let patience = if left == 0 { timeout } else { timeout.min(PATIENCE) };
        let found = match &target.sentinel {
            Some(sentinel) => ask_sentinel(target, sentinel, &seeds[0], patience).await,
            None => ask_server(target, &seeds[0], seeds.len() > 1, patience).await,
        };
        let Ok(servers) = &found else {
            seeds.rotate_left(1);
            if left == 0 {
                return found;
            }
            continue;
        };
        if target.sentinel.is_none() {
            let known = || target.seeds.iter().chain(servers.slots.nodes());
            seeds.retain(|seed| known().any(|node| node == seed));
            for node in known() {
                if !seeds.contains(node) {
                    seeds.push(node.clone());
                }
            }
        }
        return found;
    }
}

async fn ask_server(
    target: &Target,
    node: &Node,
    is_cluster: bool,
    timeout: Duration,
) -> Result<Servers, LinkError> {
    let mut connection = connect(target, node, target.login(), timeout).await?;
    let reply = query(&mut connection, redis::cmd("CLUSTER").arg("SLOTS"), timeout).await;
    let slots = match unless_refused::<Vec<Vec<Value>>>(reply)? {
        Some(ranges) => Slots::from_reply(&ranges, node).ok_or_else(|| {
            LinkError::new("the Redis cluster serves no slots".to_owned(), "finish setting up the cluster")
        })?,
        // Otherwise messages would go to whichever of several unrelated servers answered.
        None if is_cluster => {
            let hint = "list several hosts only for a cluster, with a user that may run CLUSTER SLOTS; \
                for Sentinels, write \"redis+sentinel://host1,host2/mymaster\"";
            return Err(LinkError::new(
                format!("{}:{} is not a node of a Redis cluster", node.0, node.1),
                hint,
            ));
        }
        None => Slots::all_at(node.clone()),
    };
    Ok(Servers { slots, connections: [(node.clone(), connection)].into() })
}

async fn ask_sentinel(
    target: &Target,
    sentinel: &Sentinel,
    node: &Node,
    timeout: Duration,
) -> Result<Servers, LinkError> {
    let name = &sentinel.master;
    let ask = async {
        let mut connection = connect(target, node, &sentinel.login, timeout).await?;
        query(&mut connection, redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name), timeout).await
    };
    let master: Option<Node> = ask.await.map_err(|error| {
        let cause = format!("the Sentinel {}:{} could not be asked: {}", node.0, node.1, error.error.message);
        LinkError::new(
            cause,
            "check the hosts in `url` under [sink], and its `?sentinel_password=` if they have one",
        )
    })?;
    let master = master.ok_or_else(|| {
        LinkError::new(
            format!("the Sentinels know no master `{name}`"),
            "check its name in `url` under [sink]",
        )
    })?;
    let mut connection = connect(target, &master, target.login(), timeout).await?;
    // A Sentinel that has not heard of a failover names the old master.
    let role: Option<Vec<Value>> =
        unless_refused(query(&mut connection, &redis::cmd("ROLE"), timeout).await)?;
    if role.is_some_and(|role| role.first() != Some(&Value::BulkString(b"master".into()))) {
        let cause = format!("{}:{} is no longer the master `{name}`", master.0, master.1);
        return Err(LinkError::new(cause, "a failover is under way, which passes"));
    }
    Ok(Servers { slots: Slots::all_at(master.clone()), connections: [(master, connection)].into() })
}

pub async fn connect(
    target: &Target,
    node: &Node,
    login: &RedisConnectionInfo,
    timeout: Duration,
) -> Result<MultiplexedConnection, LinkError> {
    // The crate's own timeouts are too short for a large batch.
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let client = target.client(node, login)?;
    // Boxed, since the handshake's state would otherwise swell every call that might connect.
    within(timeout, Box::pin(client.get_multiplexed_async_connection_with_config(&config))).await
}

pub async fn query<T: FromRedisValue>(
    connection: &mut MultiplexedConnection,
    command: &Cmd,
    timeout: Duration,
) -> Result<T, LinkError> {
    within(timeout, command.query_async(connection)).await
}

pub async fn within<T>(
    timeout: Duration,
    reply: impl Future<Output = RedisResult<T>>,
) -> Result<T, LinkError> {
    Ok(tokio::time::timeout(timeout, reply).await.map_err(|_| LinkError::timeout(timeout))??)
}
