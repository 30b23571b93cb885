//! A feed that changes at random, and remembers what it has been.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use serde_json::{Value, json};

pub struct Shop {
    pub id: &'static str,
    is_xml: bool,
    text_bytes: usize,
    /// Each key's price and text.
    products: BTreeMap<u32, (u64, String)>,
    /// Counts up, so that no two changes give the same price.
    price: u64,
    served: HashSet<u64>,
    served_prices: HashSet<(u64, u64)>,
}

impl Shop {
    pub fn new(id: &'static str, products: u32, text_bytes: usize, rng: &mut Rng) -> Shop {
        let products = (0..products).map(|key| (key, (0, text(text_bytes, rng)))).collect();
        Shop {
            id,
            is_xml: id.ends_with("xml"),
            text_bytes,
            products,
            price: 0,
            served: HashSet::new(),
            served_prices: HashSet::new(),
        }
    }

    /// Adds, updates and removes a few products, or now and then updates all.
    pub fn change(&mut self, rng: &mut Rng) {
        self.price += 1;
        if rng.u8(..20) == 0 {
            self.products.values_mut().for_each(|(price, _)| *price = self.price);
        }
        for _ in 0..rng.u8(1..12) {
            // From a small range, so that removed keys come back.
            let key = rng.u32(1..40);
            if rng.u8(..4) == 0 {
                self.products.remove(&key);
            } else {
                self.products.insert(key, (self.price, text(self.text_bytes, rng)));
            }
        }
    }

    pub fn serve(&mut self) -> String {
        self.served.insert(digest(self.products.iter().map(|(key, (price, _))| ((*key).into(), *price))));
        self.served_prices.extend(self.products.iter().map(|(key, (price, _))| (u64::from(*key), *price)));
        let (mut body, end) =
            if self.is_xml { ("<items>".to_owned(), "</items>") } else { ("id,price,text\n".to_owned(), "") };
        for (key, (price, text)) in &self.products {
            body += &match self.is_xml {
                true => format!("<item><id>{key}</id><price>{price}</price><text>{text}</text></item>\n"),
                false => format!("{key},{price},{text}\n"),
            };
        }
        body + end
    }

    /// An export of a CSV feed whose price column has another name.
    pub fn without_prices(&self) -> String {
        let row = |(key, (price, text)): (&u32, &(u64, String))| format!("{key},{price},{text}\n");
        "id,cost,text\n".to_owned() + &self.products.iter().map(row).collect::<String>()
    }

    /// Whether the feed ever had exactly these keys and prices.
    pub fn has_served(&self, prices: &BTreeMap<u64, u64>) -> bool {
        self.served.contains(&digest(prices.iter().map(|(key, price)| (*key, *price))))
    }

    /// Whether each of these keys had its price at some time.
    pub fn has_served_each(&self, prices: &BTreeMap<u64, u64>) -> bool {
        prices.iter().all(|(key, price)| self.served_prices.contains(&(*key, *price)))
    }

    pub fn records(&self) -> BTreeMap<String, Value> {
        let record = |(key, (price, text)): (&u32, &(u64, String))| {
            (key.to_string(), json!({"id": key.to_string(), "price": price.to_string(), "text": text}))
        };
        self.products.iter().map(record).collect()
    }
}

/// It does not compress well, so a big shop's scans are staged in several transactions.
fn text(bytes: usize, rng: &mut Rng) -> String {
    (0..bytes / 16).map(|_| format!("{:016x}", rng.u64(..))).collect()
}

fn digest(prices: impl Iterator<Item = (u64, u64)>) -> u64 {
    prices.fold(0, |hash, (key, price)| {
        twox_hash::XxHash3_64::oneshot_with_seed(hash, &(key << 32 | price).to_le_bytes())
    })
}
