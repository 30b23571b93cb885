//! Several real Redis servers, arranged as they are deployed.

use std::collections::HashMap;

use redis::FromRedisValue;

use crate::{Redis, free_port, wait_until};

const FAST_SYNC: [&str; 2] = ["--repl-diskless-sync-delay", "0"];

/// A master named `main`, its replica, and three Sentinels that fail over within seconds.
pub struct Sentinels {
    /// The first master, then its replica.
    pub servers: [Redis; 2],
    /// The Sentinels, two of which make a quorum.
    pub sentinels: [Redis; 3],
}

impl Sentinels {
    /// Blocks until a failover could succeed. The servers and the Sentinels each have a password.
    pub fn start() -> Self {
        let login =
            [&FAST_SYNC[..], &["--requirepass", "SECRET-data", "--masterauth", "SECRET-data"]].concat();
        let master = Redis::start_with(&login);
        let port = master.port().to_string();
        let replica = Redis::start_with(&[&login[..], &["--replicaof", "127.0.0.1", &port]].concat());
        wait_until("the replica has synced", || is_synced(&replica));
        let sentinels = [(); 3].map(|()| {
            let sentinel = Redis::start_with(&["--requirepass", "SECRET-sentinel", "--sentinel"]);
            sentinel.query::<()>(&["SENTINEL", "MONITOR", "main", "127.0.0.1", &port, "2"]);
            let settings = "auth-pass SECRET-data down-after-milliseconds 1500 failover-timeout 3000";
            let command = ["SENTINEL", "SET", "main"].into_iter().chain(settings.split(' '));
            sentinel.query::<()>(&command.collect::<Vec<_>>());
            sentinel
        });
        for sentinel in &sentinels {
            wait_until("the Sentinels know the replica and each other", || {
                let master: HashMap<String, String> = sentinel.query(&["SENTINEL", "MASTER", "main"]);
                master["num-slaves"] == "1" && master["num-other-sentinels"] == "2"
            });
        }
        Self { servers: [master, replica], sentinels }
    }

    /// A `redis+sentinel://` URL that lists every Sentinel, with both passwords.
    pub fn url(&self) -> String {
        let hosts = hosts(&self.sentinels);
        format!("redis+sentinel://:SECRET-data@{hosts}/main?sentinel_password=SECRET-sentinel")
    }

    /// Blocks until the replica has all that the first master has.
    pub fn sync(&self) {
        let offset = |server: &Redis| -> u64 {
            let info: String = server.query(&["INFO", "replication"]);
            let offset = info.lines().find_map(|line| line.strip_prefix("master_repl_offset:"));
            offset.and_then(|offset| offset.parse().ok()).expect("an offset")
        };
        let written = offset(&self.servers[0]);
        wait_until("the replica has caught up", || offset(&self.servers[1]) >= written);
    }

    /// Kills the first master, and blocks until the Sentinels have promoted its replica.
    pub fn fail_over(&self) -> &Redis {
        let [master, replica] = &self.servers;
        master.stop();
        // The replica itself cannot be asked, since promotion drops its clients.
        let names_replica = |sentinel: &Redis| {
            let (_, port): (String, u16) = sentinel.query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"]);
            port == replica.port()
        };
        wait_until("the replica is promoted", || self.sentinels.iter().any(names_replica));
        replica
    }
}

/// A Redis Cluster of three masters.
pub struct Cluster {
    /// The masters, in the order of the slots that they start with.
    pub nodes: [Redis; 3],
}

impl Cluster {
    /// Blocks until every node serves its third of the slots.
    pub fn start() -> Self {
        Self::start_nodes(Redis::start_with)
    }

    /// Starts a cluster that uses TLS. Its nodes announce their address, and their certificate names only `host`.
    pub fn start_tls(host: &str) -> Self {
        Self::start_nodes(|args| Redis::start_tls(host, args))
    }

    fn start_nodes(start: impl Fn(&[&str]) -> Redis) -> Self {
        let buses = [(); 3].map(|()| free_port().to_string());
        let nodes = buses.each_ref().map(|bus| start(&["--cluster-enabled", "yes", "--cluster-port", bus]));
        for (index, node) in nodes.iter().enumerate() {
            let [first, last] = [16384 * index / 3, 16384 * (index + 1) / 3 - 1].map(|slot| slot.to_string());
            node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first, &last]);
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for (other, bus) in nodes.iter().zip(&buses).take(index) {
                let port = other.tls_port().unwrap_or(other.port()).to_string();
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, bus]);
            }
        }
        for node in &nodes {
            wait_until("the cluster is up", || {
                node.query::<String>(&["CLUSTER", "INFO"]).contains("state:ok")
            });
        }
        Self { nodes }
    }

    /// A URL that lists every node.
    pub fn url(&self) -> String {
        format!("redis://{}", hosts(&self.nodes))
    }

    /// The node that serves `key`.
    pub fn node(&self, key: &str) -> &Redis {
        let serves = |node: &&Redis| redis::cmd("TYPE").arg(key).exec(&mut node.connection()).is_ok();
        self.nodes.iter().find(serves).expect("a node serves the key")
    }

    /// Runs one command, whose first argument is its key.
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.node(command[1]).query(command)
    }

    /// Moves the slot of `key` to another node. `midway` runs when the keys have moved and the slot has not.
    pub fn move_slot(&self, key: &str, midway: impl FnOnce()) {
        let from = self.node(key);
        let to = self.nodes.iter().find(|node| node.port() != from.port()).expect("another node");
        let [from_id, to_id] = [from, to].map(|node| node.query::<String>(&["CLUSTER", "MYID"]));
        let slot = from.query::<u16>(&["CLUSTER", "KEYSLOT", key]).to_string();
        to.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from_id]);
        from.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]);
        for key in from.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1000"]) {
            from.query::<()>(&["MIGRATE", "127.0.0.1", &to.port().to_string(), &key, "0", "30000"]);
        }
        midway();
        for node in [to].into_iter().chain(&self.nodes) {
            node.query::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]);
        }
    }
}

fn hosts(servers: &[Redis]) -> String {
    servers.iter().map(|server| format!("127.0.0.1:{}", server.port())).collect::<Vec<_>>().join(",")
}

fn is_synced(replica: &Redis) -> bool {
    replica.query::<String>(&["INFO", "replication"]).contains("master_link_status:up")
}
