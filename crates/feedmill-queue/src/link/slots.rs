//! Which node of a cluster holds which keys.

use redis::{FromRedisValue, Value};

use super::target::Node;
use crate::keys::hash_tag;

const SLOTS: u16 = 16384;

/// Each range of slots by its last one, in order, with its master. It is never empty.
pub struct Slots(Vec<(u16, Node)>);

impl Slots {
    /// For a server that is no cluster.
    pub fn all_at(node: Node) -> Self {
        Self(vec![(SLOTS - 1, node)])
    }

    /// Reads the reply that `asked` gave to `CLUSTER SLOTS`.
    pub fn from_reply(ranges: &[Vec<Value>], asked: &Node) -> Option<Self> {
        let range = |range: &Vec<Value>| {
            let master = range.get(2)?.as_sequence()?;
            let host = Option::<String>::from_redis_value_ref(master.first()?).ok()?.unwrap_or_default();
            let port = u16::from_redis_value_ref(master.get(1)?).ok()?;
            Some((u16::from_redis_value_ref(&range[1]).ok()?, node(&host, port, asked)))
        };
        let mut ranges: Vec<_> = ranges.iter().map(range).collect::<Option<_>>()?;
        ranges.sort();
        (!ranges.is_empty()).then_some(Self(ranges))
    }

    /// For a slot that no node serves, this is a neighbour, which will say so.
    pub fn node(&self, key: &str) -> &Node {
        let last = self.0.len() - 1;
        let at = if last == 0 { 0 } else { self.0.partition_point(|(end, _)| *end < slot(key)) };
        &self.0[at.min(last)].1
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.0.iter().map(|(_, node)| node)
    }
}

/// A node as `asked` names it. No host means its own.
pub fn node(host: &str, port: u16, asked: &Node) -> Node {
    (if host.is_empty() { &asked.0 } else { host }.to_owned(), port)
}

/// CRC-16/XMODEM, as the cluster specification has it.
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
