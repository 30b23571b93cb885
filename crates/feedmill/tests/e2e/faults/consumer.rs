//! The app's side, which allows a repeat only after Redis has lost its data.

use std::collections::HashMap;

use feedmill_testkit::Redis;
use serde::Deserialize;
use serde_json::Value;

use crate::app::STREAM;

#[derive(Default)]
pub struct Consumer {
    /// Each message once, in the order in which they first came.
    pub messages: Vec<Value>,
    pub repeats: u64,
    /// By id, each message and the number of losses before it last came.
    seen: HashMap<String, (String, u64)>,
    losses: u64,
    last_entry: Option<String>,
}

impl Consumer {
    pub fn read(&mut self, redis: &Redis) {
        #[derive(Deserialize)]
        struct Head {
            id: String,
        }
        let after = self.last_entry.as_ref().map_or("-".to_owned(), |id| format!("({id}"));
        let entries: Vec<(String, (String, String))> = redis.query(&["XRANGE", STREAM, &after, "+"]);
        for (entry, (_, json)) in entries {
            let Head { id } = serde_json::from_str(&json).unwrap();
            match self.seen.insert(id.clone(), (json.clone(), self.losses)) {
                None => self.messages.push(serde_json::from_str(&json).unwrap()),
                Some((earlier, losses)) => {
                    assert!(losses < self.losses, "{id} came twice, though Redis lost nothing");
                    assert!(earlier == json, "{id} changed when it was replayed");
                    self.repeats += 1;
                }
            }
            self.last_entry = Some(entry);
        }
    }

    pub fn redis_lost_its_data(&mut self) {
        self.losses += 1;
        self.last_entry = None;
    }
}
