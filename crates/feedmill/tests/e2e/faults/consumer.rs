//! The app's side, which allows a repeat only after Redis has lost its data.

use std::collections::HashMap;

use feedmill_testkit::Redis;
use serde::Deserialize;
use serde_json::Value;

use crate::app::STREAM;

pub const FULL_QUEUE: &str = "full";
/// Feeds and their queues. Each feed has one queue, so its messages must still come in order.
pub const ROUTES: [(&str, &str); 3] = [("b.xml", "second"), ("c.csv", FULL_QUEUE), ("e.*", "third")];

#[derive(Default)]
pub struct Consumer {
    /// Each message once, in the order in which they first came.
    pub messages: Vec<Value>,
    pub repeats: u64,
    /// By id, each message and the number of losses before it last came.
    seen: HashMap<String, (String, u64)>,
    losses: u64,
    last_entries: HashMap<&'static str, String>,
}

impl Consumer {
    pub fn read(&mut self, redis: &Redis) {
        ROUTES
            .map(|(_, queue)| queue)
            .into_iter()
            .chain([STREAM])
            .for_each(|queue| self.read_queue(redis, queue));
    }

    fn read_queue(&mut self, redis: &Redis, queue: &'static str) {
        #[derive(Deserialize)]
        struct Head {
            id: String,
        }
        let after = self.last_entries.get(queue).map_or("-".to_owned(), |id| format!("({id}"));
        let entries: Vec<(String, (String, String))> = redis.query(&["XRANGE", queue, &after, "+"]);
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
            self.last_entries.insert(queue, entry);
        }
    }

    pub fn redis_lost_its_data(&mut self) {
        self.losses += 1;
        self.last_entries.clear();
    }
}
