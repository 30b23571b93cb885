//! Finding the servers that hold the data: the one in the URL, a Sentinel's master, or a cluster's masters.

use std::collections::HashMap;
use std::time::Duration;

use redis::Value;
use redis::aio::MultiplexedConnection;

use super::connect::{connect, query};
use super::error::{RequestError, unless_refused};
use super::options::{ConnectionOptions, Sentinel, ServerAddress};
use super::slot_map::SlotMap;

/// The time limit for one seed host while there are others left to try.
const SEED_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the data is, and the connections made so far.
pub struct Topology {
    pub slots: SlotMap,
    pub connections: HashMap<ServerAddress, MultiplexedConnection>,
}

/// Finds the servers by asking each of the seed hosts in turn.
///
/// A seed that fails moves to the back, so the next discovery starts with one that worked. A cluster's
/// masters are added to the seeds, so discovery still works when the hosts in the URL are gone.
pub async fn discover(
    options: &ConnectionOptions,
    seeds: &mut Vec<ServerAddress>,
    timeout: Duration,
) -> Result<Topology, RequestError> {
    let mut left = seeds.len();
    loop {
        left -= 1;
        let seed_timeout = if left == 0 { timeout } else { timeout.min(SEED_TIMEOUT) };
        let found = match &options.sentinel {
            Some(sentinel) => ask_sentinel(options, sentinel, &seeds[0], seed_timeout).await,
            None => ask_server(options, &seeds[0], seeds.len() > 1, seed_timeout).await,
        };
        let Ok(topology) = &found else {
            seeds.rotate_left(1);
            if left == 0 {
                return found;
            }
            continue;
        };
        if options.sentinel.is_none() {
            let known = || options.seeds.iter().chain(topology.slots.nodes());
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
    options: &ConnectionOptions,
    node: &ServerAddress,
    is_cluster: bool,
    timeout: Duration,
) -> Result<Topology, RequestError> {
    let mut connection = connect(options, node, options.login(), timeout).await?;
    let reply = query(&mut connection, redis::cmd("CLUSTER").arg("SLOTS"), timeout).await;
    let slots = match unless_refused::<Vec<Vec<Value>>>(reply)? {
        Some(ranges) => SlotMap::from_reply(&ranges, node).ok_or_else(|| {
            RequestError::new("the Redis cluster serves no slots".to_owned(), "finish setting up the cluster")
        })?,
        // Several hosts must form a cluster, or messages would go to whichever unrelated server answered
        // first.
        None if is_cluster => {
            let hint = "list several hosts only for a cluster, with a user that may run CLUSTER SLOTS; \
                for Sentinels, write \"redis+sentinel://host1,host2/mymaster\"";
            return Err(RequestError::new(
                format!("{}:{} is not a node of a Redis cluster", node.0, node.1),
                hint,
            ));
        }
        None => SlotMap::single_server(node.clone()),
    };
    Ok(Topology { slots, connections: [(node.clone(), connection)].into() })
}

async fn ask_sentinel(
    options: &ConnectionOptions,
    sentinel: &Sentinel,
    node: &ServerAddress,
    timeout: Duration,
) -> Result<Topology, RequestError> {
    let name = &sentinel.master;
    let ask = async {
        let mut connection = connect(options, node, &sentinel.login, timeout).await?;
        query(&mut connection, redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name), timeout).await
    };
    let master: Option<ServerAddress> = ask.await.map_err(|error| {
        let cause = format!("the Sentinel {}:{} could not be asked: {}", node.0, node.1, error.error.message);
        RequestError::new(
            cause,
            "check the hosts in `url` under [sink], and its `?sentinel_password=` if they have one",
        )
    })?;
    let master = master.ok_or_else(|| {
        RequestError::new(
            format!("the Sentinels know no master `{name}`"),
            "check its name in `url` under [sink]",
        )
    })?;
    let mut connection = connect(options, &master, options.login(), timeout).await?;
    // Check the role, because a Sentinel that has not learned of a failover still names the old master.
    let role: Option<Vec<Value>> =
        unless_refused(query(&mut connection, &redis::cmd("ROLE"), timeout).await)?;
    if role.is_some_and(|role| role.first() != Some(&Value::BulkString(b"master".into()))) {
        let cause = format!("{}:{} is no longer the master `{name}`", master.0, master.1);
        return Err(RequestError::new(cause, "a failover is under way, which passes"));
    }
    Ok(Topology { slots: SlotMap::single_server(master.clone()), connections: [(master, connection)].into() })
}
