//! A small shop of products beside a running daemon, for the tests of supplements, overrides and history.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

use feedmill_model::Time;
use serde_json::{Value, json};

use crate::app::{of_type, rebuild};
use crate::harness::{Ran, eventually};
use crate::stack::Stack;
use crate::web::Admin;

/// `A3` and `A4` share a barcode.
pub const CATALOGUE: &str = "id,title,price,sale_price,quantity,gtin,mpn
A1,Oak stool,49,39.90,5,4006381330015,OS-100
A2,Café table,120,,2,4006381330022,CT-200
A3,Red lamp,20,15,9,4006381330039,
A4,Blue lamp,20,,0,4006381330039,
";

pub struct Shop {
    pub admin: Admin,
    stack: Stack,
}

impl Deref for Shop {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

impl Shop {
    pub fn on(stack: Stack) -> Shop {
        Shop { admin: Admin::start(&stack.site), stack }
    }

    pub fn empty() -> Shop {
        Shop::on(Stack::new())
    }

    /// The catalogue is scanned as `shop`, which keeps its history.
    pub fn open() -> Shop {
        let shop = Shop::empty();
        shop.add("shop", CATALOGUE, json!({}));
        shop
    }

    /// Adds a feed with the product shape, and scans it.
    pub fn add(&self, id: &str, body: &str, mut feed: Value) {
        (feed["id"], feed["url"], feed["shape"]) = (id.into(), self.url(id).into(), "product".into());
        self.send(json!({"op": "put", "feed": feed}));
        self.publish(id, body);
    }

    /// Scans a new version of a feed, and waits for any merge that follows.
    pub fn publish(&self, id: &str, body: &str) {
        self.serve(id, body);
        self.scan(id);
        self.merged("shop");
    }

    /// Returns once a feed has no work waiting, and its messages are delivered.
    pub fn merged(&self, feed: &str) {
        self.settle();
        let route = format!("/feeds/{feed}");
        eventually("the merge is done", || {
            let view = self.admin.call("GET", &route, "");
            view.status == 404 || view.is(200)["pending"] == 0
        });
        self.settle();
    }

    /// Runs a command whose words have no spaces.
    pub fn cli(&self, line: &str) -> Ran {
        self.site.run(&Vec::from_iter(line.split(' ')))
    }

    /// What the app has of a feed, which must be what `export` gives.
    #[track_caller]
    pub fn records(&self, feed: &str) -> BTreeMap<String, Value> {
        self.merged(feed);
        let records = rebuild(&self.messages(), feed);
        assert_eq!(records, self.site.export(feed));
        records
    }

    /// Some fields of each product that the app has, as in `A1 49 -`.
    #[track_caller]
    pub fn table_of(&self, fields: &[&str]) -> Vec<String> {
        self.records("shop").iter().map(|(key, record)| format!("{key} {}", values(record, fields))).collect()
    }

    /// The `cause` of each `changes` message.
    pub fn causes(&self) -> Vec<String> {
        of_type(&self.messages(), "changes").iter().map(|message| values(message, &["cause"])).collect()
    }
}

/// These fields' texts, with a dash for one that is absent.
pub fn values(object: &Value, fields: &[&str]) -> String {
    Vec::from_iter(fields.iter().map(|field| object[field].as_str().unwrap_or("-"))).join(" ")
}

pub fn rows(objects: &[Value], fields: &[&str]) -> Vec<String> {
    objects.iter().map(|object| values(object, fields)).collect()
}

/// The current second, once it is over, so that it lies between what came before and what follows.
pub fn moment() -> String {
    let now = Time::now().to_string();
    eventually("the second is over", || Time::now().to_string() != now);
    now
}

/// A time that a command can still be given on a busy machine.
pub fn soon() -> String {
    (Time::now() + Duration::from_secs(5)).to_string()
}
