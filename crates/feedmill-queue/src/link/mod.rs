//! The way to Redis: the only code that knows how its servers are found and reached.
//!
//! Connections are kept only after a reply from the right server. So a timeout, a cancelled call, a master
//! that has become a replica and a slot that has moved all lead to the same step, which is to look afresh.
//!
//! The `redis` crate's cluster client is not used: it has to be chosen in advance, resends writes whose
//! reply was lost, and keeps a pipeline to one slot.

mod discover;
mod error;
mod slots;
mod target;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use feedmill_model::Error;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, Pipeline};

use crate::SinkConfig;
use discover::{Servers, connect, discover, query, within};
pub use error::{LinkError, unless_refused};
use target::Node;
pub use target::Target;

pub struct Link {
    target: Target,
    /// Whom to ask for the servers, the likeliest to answer first.
    seeds: Vec<Node>,
    timeout: Duration,
    servers: Option<Servers>,
}

impl Link {
    /// Fails at any mistake in `config` or in the files it names. It does not connect.
    pub fn new(config: &SinkConfig) -> Result<Self, Error> {
        if let Some(config_error) = config.check().into_iter().next() {
            return Err(config_error);
        }
        let target = Target::new(config)?;
        target.client(&target.seeds[0], target.login())?;
        Ok(Self { seeds: target.seeds.clone(), target, timeout: config.timeout.0, servers: None })
    }

    /// Runs a command on the server that holds `key`.
    pub async fn command<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> Result<T, LinkError> {
        self.blocking_command(key, command, Duration::ZERO).await
    }

    /// For a command that the server may hold for as long as `block`.
    pub async fn blocking_command<T: FromRedisValue>(
        &mut self,
        key: &str,
        command: &Cmd,
        block: Duration,
    ) -> Result<T, LinkError> {
        let timeout = self.timeout.saturating_add(block);
        match self.attempt(key, command, timeout).await {
            // The command did not run, so it is safe to send again.
            Err(error) if error.is("MOVED") => self.attempt(key, command, timeout).await,
            reply => reply,
        }
    }

    /// Runs commands that are safe to repeat, each with its key, in one round trip for each server. Fails if
    /// any of them does. The others may still take effect.
    pub async fn pipeline(&mut self, commands: impl Iterator<Item = (String, Cmd)>) -> Result<(), LinkError> {
        let servers = self.take_servers().await?;
        let mut trips: HashMap<&Node, (Vec<String>, Pipeline)> = HashMap::new();
        for (key, command) in commands {
            let (keys, pipeline) = trips.entry(servers.slots.node(&key)).or_default();
            keys.push(key);
            pipeline.add_command(command);
        }
        let trips: Vec<_> = trips.into_iter().map(|(node, trip)| (node.clone(), trip)).collect();
        self.servers = Some(servers);

        for (node, (keys, pipeline)) in trips {
            let mut servers = self.take_servers().await?;
            let send = async {
                within(self.timeout, pipeline.exec_async(self.connection(&mut servers, node).await?)).await
            };
            let reply = send.await;
            match self.settle(servers, reply) {
                Err(error) if error.redirect.is_some() => {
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
    ) -> Result<T, LinkError> {
        let mut servers = self.take_servers().await?;
        let send = async {
            let node = servers.slots.node(key).clone();
            let reply = query(self.connection(&mut servers, node.clone()).await?, command, timeout).await;
            let (host, port) = match &reply {
                Err(error @ LinkError { redirect: Some(to), .. }) if error.is("ASK") => to.clone(),
                _ => return reply,
            };
            // The slot is on its way to another node, which serves it only on request.
            let connection = self.connection(&mut servers, slots::node(&host, port, &node)).await?;
            query::<()>(connection, &redis::cmd("ASKING"), self.timeout).await?;
            query(connection, command, timeout).await
        };
        let reply = send.await;
        self.settle(servers, reply)
    }

    async fn take_servers(&mut self) -> Result<Servers, LinkError> {
        match self.servers.take() {
            Some(servers) => Ok(servers),
            None => discover(&self.target, &mut self.seeds, self.timeout)
                .await
                .map_err(|error| self.placed(error)),
        }
    }

    async fn connection<'a>(
        &self,
        servers: &'a mut Servers,
        node: Node,
    ) -> Result<&'a mut MultiplexedConnection, LinkError> {
        Ok(match servers.connections.entry(node) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let connection =
                    connect(&self.target, entry.key(), self.target.login(), self.timeout).await?;
                entry.insert(connection)
            }
        })
    }

    /// Keeps the servers if `reply` shows that they are still the right ones.
    fn settle<T>(&mut self, servers: Servers, reply: Result<T, LinkError>) -> Result<T, LinkError> {
        if reply.as_ref().err().is_none_or(LinkError::is_refusal) {
            self.servers = Some(servers);
        }
        reply.map_err(|error| self.placed(error))
    }

    fn placed(&self, mut error: LinkError) -> LinkError {
        error.error.place = Some(self.target.masked_url.clone());
        error
    }
}
