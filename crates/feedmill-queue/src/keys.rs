//! The names of Feedmill's keys in Redis.

pub struct Keys {
    prefix: String,
}

impl Keys {
    pub fn new(namespace: Option<&str>) -> Self {
        let prefix = namespace.map(|name| format!("{}:", name.strip_suffix(':').unwrap_or(name)));
        Self { prefix: prefix.unwrap_or_default() }
    }

    /// `key` within the namespace.
    pub fn named(&self, key: &str) -> String {
        [&self.prefix, key].concat()
    }

    /// `key` of a job system that has a namespace of its own, which the configured one replaces.
    pub fn named_or(&self, default_namespace: &str, key: &str) -> String {
        if self.prefix.is_empty() { [default_namespace, ":", key].concat() } else { self.named(key) }
    }

    pub fn stats(&self, feed: &str) -> String {
        [&self.prefix, "feedmill:feed:", feed].concat()
    }

    /// The marker of one database's messages to one queue.
    pub fn marker(&self, queue_key: &str, database_id: &str) -> String {
        format!("{}:{database_id}", self.beside("marker", queue_key))
    }

    /// The place of the oldest command in a list.
    pub fn place(&self, list_key: &str) -> String {
        self.beside("place", list_key)
    }

    /// A script may touch only one cluster slot, so the name's hash tag is that of `key`, or else all of `key`.
    fn beside(&self, name: &str, key: &str) -> String {
        let (open, close) = if hash_tag(key).is_some() { ("", "") } else { ("{", "}") };
        format!("{}feedmill:{name}:{open}{key}{close}", self.prefix)
    }
}

/// The part of a key that alone decides its cluster slot, if it has one.
pub fn hash_tag(key: &str) -> Option<&str> {
    let (tag, _) = key.split_once('{')?.1.split_once('}')?;
    (!tag.is_empty()).then_some(tag)
}
