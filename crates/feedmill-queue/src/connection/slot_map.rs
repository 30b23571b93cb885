//! Which node of a cluster holds which keys.

use redis::{FromRedisValue, Value};

use super::options::ServerAddress;
use crate::keys::hash_tag;

const SLOTS: u16 = 16384;

/// The last slot of each range, in ascending order, with the range's master. It is never empty.
pub struct SlotMap(Vec<(u16, ServerAddress)>);

impl SlotMap {
    /// Maps every slot to one server, for a Redis that is not a cluster.
    pub fn single_server(node: ServerAddress) -> Self {
        Self(vec![(SLOTS - 1, node)])
    }

    /// Parses the reply to `CLUSTER SLOTS` from the server `replying`.
    pub fn from_reply(ranges: &[Vec<Value>], replying: &ServerAddress) -> Option<Self> {
        let range = |range: &Vec<Value>| {
            let master = range.get(2)?.as_sequence()?;
            let host = Option::<String>::from_redis_value_ref(master.first()?).ok()?.unwrap_or_default();
            let port = u16::from_redis_value_ref(master.get(1)?).ok()?;
            Some((u16::from_redis_value_ref(&range[1]).ok()?, node(&host, port, replying)))
        };
        let mut ranges: Vec<_> = ranges.iter().map(range).collect::<Option<_>>()?;
        ranges.sort();
        (!ranges.is_empty()).then_some(Self(ranges))
    }

    /// The master that holds `key`. If no node serves the key's slot, this is the master of a neighbouring
    /// range, which will reply with an error.
    pub fn node(&self, key: &str) -> &ServerAddress {
        let last = self.0.len() - 1;
        let at = if last == 0 { 0 } else { self.0.partition_point(|(end, _)| *end < slot(key)) };
        &self.0[at.min(last)].1
    }

    pub fn nodes(&self) -> impl Iterator<Item = &ServerAddress> {
        self.0.iter().map(|(_, node)| node)
    }
}

/// Resolves a host and port in a reply from the server `replying`. An empty host means that server's own.
pub fn node(host: &str, port: u16, replying: &ServerAddress) -> ServerAddress {
    (if host.is_empty() { &replying.0 } else { host }.to_owned(), port)
}

/// The slot of a key, from CRC-16/XMODEM as the Redis Cluster specification defines it.
fn slot(key: &str) -> u16 {
    let shift = |crc: u16, _| (crc << 1) ^ if crc & 0x8000 == 0 { 0 } else { 0x1021 };
    let add = |crc: u16, byte: u8| (0..8).fold(crc ^ (u16::from(byte) << 8), shift);
    hash_tag(key).unwrap_or(key).bytes().fold(0, add) % SLOTS
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slot_follows_the_hash_tag() {
        assert_eq!(["123456789", "a{123456789}{b}", "foo"].map(super::slot), [0x31c3, 0x31c3, 12182]);
        assert_ne!(super::slot("{}{foo}"), 12182);
    }
}
