//! Finds the Redis servers, connects to them, and sends each command to the one that holds its key.
//!
//! A request takes the known topology and its connections, and puts them back only after a reply from the
//! correct server. A timeout, a cancelled call, a master that has become a replica and a moved slot therefore
//! all have the same effect: the next request discovers the servers again.
//!
//! The `redis` crate's cluster client is not used, because it must be chosen before connecting, resends
//! writes whose reply was lost, and limits a pipeline to one slot.

mod connect;
mod discover;
mod error;
mod options;
mod slot_map;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use feedmill_model::Error;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, Pipeline};

use crate::SinkConfig;
use connect::{connect, query, with_timeout};
use discover::{Topology, discover};
pub use error::{RequestError, unless_refused};
pub use options::ConnectionOptions;
use options::ServerAddress;

pub struct RedisClient {
    options: ConnectionOptions,
    /// The hosts to ask for the topology, starting with the one most likely to answer.
    seeds: Vec<ServerAddress>,
    timeout: Duration,
    topology: Option<Topology>,
}

impl RedisClient {
    /// Checks `config` and the certificate files that it names, without connecting.
    pub fn new(config: &SinkConfig) -> Result<Self, Error> {
        if let Some(config_error) = config.check().into_iter().next() {
            return Err(config_error);
        }
        let options = ConnectionOptions::new(config)?;
        options.build_client(&options.seeds[0], options.login())?;
        Ok(Self { seeds: options.seeds.clone(), options, timeout: config.timeout.0, topology: None })
    }

    /// A client for the same servers that has no connection yet.
    pub fn unconnected(&self) -> Self {
        Self {
            options: self.options.clone(),
            seeds: self.seeds.clone(),
            timeout: self.timeout,
            topology: None,
        }
    }

    /// Runs a command that is safe to repeat. Servers and proxies close idle connections, so a command that
    /// finds its connection closed is sent again on a new one.
    pub async fn repeatable_command<T: FromRedisValue>(
        &mut self,
        key: &str,
        command: &Cmd,
    ) -> Result<T, RequestError> {
        let was_connected = self.topology.is_some();
        match self.command(key, command).await {
            Err(error) if was_connected && error.is_disconnect => {}
            reply => return reply,
        }
        self.command(key, command).await
    }

    /// Runs a command on the server that holds `key`.
    pub async fn command<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> Result<T, RequestError> {
        self.blocking_command(key, command, Duration::ZERO).await
    }

    /// Runs a blocking command, with the timeout extended by `block`.
    pub async fn blocking_command<T: FromRedisValue>(
        &mut self,
        key: &str,
        command: &Cmd,
        block: Duration,
    ) -> Result<T, RequestError> {
        let timeout = self.timeout.saturating_add(block);
        match self.attempt(key, command, timeout).await {
            // After MOVED the command has not run, so it is safe to send again.
            Err(error) if error.is("MOVED") => self.attempt(key, command, timeout).await,
            reply => reply,
        }
    }

    /// Runs commands that are safe to repeat, each with its key, in one round trip for each server. Fails if
    /// any of them does. The others may still take effect.
    pub async fn pipeline(
        &mut self,
        commands: impl Iterator<Item = (String, Cmd)>,
    ) -> Result<(), RequestError> {
        let was_connected = self.topology.is_some();
        let topology = self.take_topology().await?;
        let mut batches: HashMap<&ServerAddress, (Vec<String>, Pipeline)> = HashMap::new();
        for (key, command) in commands {
            let (keys, pipeline) = batches.entry(topology.slots.node(&key)).or_default();
            keys.push(key);
            pipeline.add_command(command);
        }
        let batches: Vec<_> = batches.into_iter().map(|(node, batch)| (node.clone(), batch)).collect();
        self.topology = Some(topology);

        for (node, (keys, pipeline)) in batches {
            let mut topology = self.take_topology().await?;
            let send = async {
                with_timeout(self.timeout, pipeline.exec_async(self.connection(&mut topology, node).await?))
                    .await
            };
            let reply = send.await;
            match self.finish_request(topology, reply) {
                Err(error) if error.redirect.is_some() || was_connected && error.is_disconnect => {
                    for (key, command) in keys.iter().zip(pipeline.cmd_iter()) {
                        self.command::<()>(key, command).await?;
                    }
                }
                reply => reply?,
            }
        }
        Ok(())
    }

    async fn attempt<T: FromRedisValue>(
        &mut self,
        key: &str,
        command: &Cmd,
        timeout: Duration,
    ) -> Result<T, RequestError> {
        let mut topology = self.take_topology().await?;
        let send = async {
            let node = topology.slots.node(key).clone();
            let reply = query(self.connection(&mut topology, node.clone()).await?, command, timeout).await;
            let (host, port) = match &reply {
                Err(error @ RequestError { redirect: Some(to), .. }) if error.is("ASK") => to.clone(),
                _ => return reply,
            };
            // ASK means that the slot is migrating to another node, which serves it only after ASKING.
            let connection = self.connection(&mut topology, slot_map::node(&host, port, &node)).await?;
            query::<()>(connection, &redis::cmd("ASKING"), self.timeout).await?;
            query(connection, command, timeout).await
        };
        let reply = send.await;
        self.finish_request(topology, reply)
    }

    async fn take_topology(&mut self) -> Result<Topology, RequestError> {
        match self.topology.take() {
            Some(topology) => Ok(topology),
            None => discover(&self.options, &mut self.seeds, self.timeout)
                .await
                .map_err(|error| self.add_url(error)),
        }
    }

    async fn connection<'a>(
        &self,
        topology: &'a mut Topology,
        node: ServerAddress,
    ) -> Result<&'a mut MultiplexedConnection, RequestError> {
        Ok(match topology.connections.entry(node) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let connection =
                    connect(&self.options, entry.key(), self.options.login(), self.timeout).await?;
                entry.insert(connection)
            }
        })
    }

    /// Keeps the topology for the next request, unless `reply` suggests that it is out of date.
    fn finish_request<T>(
        &mut self,
        topology: Topology,
        reply: Result<T, RequestError>,
    ) -> Result<T, RequestError> {
        if reply.as_ref().err().is_none_or(RequestError::is_refusal) {
            self.topology = Some(topology);
        }
        reply.map_err(|error| self.add_url(error))
    }

    /// The sink's URL without its secrets.
    pub fn masked_url(&self) -> &str {
        &self.options.masked_url
    }

    /// Records the sink's masked URL as the place of the error.
    fn add_url(&self, mut error: RequestError) -> RequestError {
        error.error.place = Some(self.options.masked_url.clone());
        error
    }
}
