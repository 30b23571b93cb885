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

    pub fn stats(&self, feed: &str) -> String {
        [&self.prefix, "feedmill:feed:", feed].concat()
    }

    /// The marker of one database's messages to one queue. A script may touch only one cluster slot, so the
    /// name's hash tag is the queue's own, or else the queue's whole key.
    pub fn marker(&self, queue_key: &str, database_id: &str) -> String {
        let tag = queue_key.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
        let (open, close) = if tag.is_some_and(|(tag, _)| !tag.is_empty()) { ("", "") } else { ("{", "}") };
        format!("{}feedmill:marker:{open}{queue_key}{close}:{database_id}", self.prefix)
    }
}
