//! A shop with a stock file, overrides and a history.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use feedmill_model::Time;
use feedmill_testkit::{Redis, Server};
use serde_json::{Value, json};

use super::consumer::Consumer;
use super::shop::Shop;
use crate::app;
use crate::harness::{Site, eventually, feed_table, text};

const PRIMARY: &str = "merged.csv";
const SUPPLEMENT: &str = "stock.csv";

pub struct Merged {
    primary: Shop,
    /// Its prices serve as quantities.
    stock: Shop,
}

impl Merged {
    pub fn new(server: &Server, rng: &mut Rng) -> Merged {
        let mut merged =
            Merged { primary: Shop::new(PRIMARY, 30, 16, rng), stock: Shop::new(SUPPLEMENT, 35, 16, rng) };
        merged.serve(server);
        merged
    }

    pub fn config(server: &Server) -> String {
        let table = |id, more| feed_table(id, &server.url(&format!("/{id}")), more);
        table(PRIMARY, "keep_history = '1d'") + &table(SUPPLEMENT, &format!("primary = '{PRIMARY}'"))
    }

    /// Changes one of the files, and perhaps returns an override to send.
    pub fn change(&mut self, server: &Server, rng: &mut Rng) -> Option<Value> {
        if rng.bool() { &mut self.primary } else { &mut self.stock }.change(rng);
        self.serve(server);
        let mut command = json!({"op": "override", "feed": PRIMARY, "key": rng.u8(1..10)});
        match rng.u8(..8) {
            0 => command["hide"] = true.into(),
            1 => command["clear"] = true.into(),
            2..4 => command["set"] = json!({"text": format!("corrected {}", rng.u8(..))}),
            _ => return None,
        }
        if command["clear"].is_null() && rng.u8(..3) == 0 {
            command["until"] = json!(Time::now() + Duration::from_secs(2));
        }
        Some(command)
    }

    fn serve(&mut self, server: &Server) {
        server.put(&format!("/{PRIMARY}"), self.primary.serve());
        server.put(&format!("/{SUPPLEMENT}"), self.stock.serve().replacen("price,text", "stock,shelf", 1));
    }

    /// Waits until the last state of both files and of the overrides has been merged and delivered.
    pub fn settle(&self, site: &Site, redis: &Redis, consumer: &mut Consumer) {
        let mut ask = |mut command: Value, request: &str| {
            command["request"] = request.into();
            app::send(redis, command);
            eventually(&format!("{request} is answered"), || {
                consumer.read(redis);
                consumer.messages.iter().any(|it| it["type"] == "scan.finished" && it["request"] == request)
            });
        };
        ask(json!({"op": "scan", "feed": SUPPLEMENT}), "the last stock");
        ask(json!({"op": "scan", "feed": PRIMARY}), "the last primary");
        eventually("the overrides with an end have ended", || {
            overrides(site).iter().all(|it| it["until"].is_null())
        });
        ask(
            json!({"op": "override", "feed": PRIMARY, "key": 0, "set": {"text": "last"}}),
            "the last override",
        );
    }

    pub fn check(&self, site: &Site, messages: &[Value]) {
        let mut merged = self.primary.records();
        for (key, row) in self.stock.records() {
            if let Some(record) = merged.get_mut(&key) {
                (record["stock"], record["shelf"]) = (row["price"].clone(), row["text"].clone());
            }
        }
        for correction in overrides(site) {
            let key = text(&correction["key"]);
            if correction["hide"] == true {
                merged.remove(&key);
            } else if let Some(record) = merged.get_mut(&key) {
                record["text"] = correction["set"]["text"].clone();
            }
        }
        assert_eq!(app::rebuild(messages, PRIMARY), merged);
        assert_eq!(site.export(PRIMARY), merged);
        assert_eq!(app::changes(messages, SUPPLEMENT).count(), 0);

        // Both files only ever raise a value, so a lower one would be a merge of stale inputs.
        let mut highest = BTreeMap::new();
        for change in app::changes(messages, PRIMARY) {
            for field in ["price", "stock"] {
                let Some(value) = change["record"][field].as_str() else { continue };
                let value = value.parse::<u64>().unwrap();
                assert!(highest.insert((text(&change["key"]), field), value) <= Some(value), "{change}");
            }
        }
        let sent =
            Vec::from_iter(app::of_type(messages, "changes").into_iter().filter(|it| it["feed"] == PRIMARY));
        for cause in ["supplement", "override"] {
            assert!(sent.iter().any(|message| message["cause"] == cause), "no {cause} changed anything");
        }
        for at in sent.iter().step_by(sent.len().div_ceil(4)).map(|message| text(&message["at"])) {
            let until = sent.iter().rposition(|message| text(&message["at"]) <= at).unwrap();
            let exported = site.ok(&["export", PRIMARY, "--at", &at]);
            let records = exported.iter().map(|line| (text(&line["key"]), line["record"].clone()));
            assert_eq!(BTreeMap::from_iter(records), app::rebuild(&sent[..=until], PRIMARY), "at {at}");
        }
    }
}

fn overrides(site: &Site) -> Vec<Value> {
    site.ok(&["overrides", PRIMARY])
}
