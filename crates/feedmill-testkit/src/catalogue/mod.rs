//! Seeded shop catalogues that change in known ways. A product takes about 790 bytes of XML or 460 of CSV.
//!
//! ```
//! use feedmill_testkit::{Catalogue, Layout};
//!
//! let mut shop = Catalogue::new(1000, 7);
//! let old = shop.bytes(Layout::Xml);
//! let truth = shop.evolve(0.01);
//! assert_ne!(shop.bytes(Layout::Xml), old);
//! assert_eq!(truth.changes(Layout::Xml).len(), 10);
//! ```

mod layout;
mod product;
mod words;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub use layout::Layout;
pub use product::{FIELDS, Product};
use words::Words;

const FIRST_ID: u64 = 100_000;

/// The current version of one shop's feed.
pub struct Catalogue {
    /// The products in feed order. A test may edit them, to drop or repeat some.
    pub products: Vec<Product>,
    version: u32,
    next_id: u64,
    words: Words,
    rng: Rng,
}

impl Catalogue {
    /// Generates a catalogue of this many products. The same seed always gives the same catalogue.
    pub fn new(products: usize, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let words = Words::new(&mut rng);
        let mut catalogue = Self { products: Vec::new(), version: 0, next_id: FIRST_ID, words, rng };
        catalogue.products = (0..products).map(|_| catalogue.new_product()).collect();
        catalogue
    }

    /// Moves to the next version. Of the `churn` share (0 to 1) of products that change, 80% get a new
    /// price or quantity, 10% are added and 10% removed.
    pub fn evolve(&mut self, churn: f64) -> Truth {
        let changes = (self.products.len() as f64 * churn).round() as usize;
        let tenth = (changes as f64 / 10.0).round() as usize;
        self.change(tenth, changes - 2 * tenth, tenth)
    }

    /// Moves to the next version with exactly these changes, at random places.
    pub fn change(&mut self, added: usize, updated: usize, removed: usize) -> Truth {
        #[derive(Clone, Copy)]
        enum Action {
            Kept,
            Updated,
            Removed,
        }
        let old = std::mem::take(&mut self.products);
        assert!(updated + removed <= old.len(), "more changes than products");
        let mut actions = vec![Action::Kept; old.len()];
        actions[..updated].fill(Action::Updated);
        actions[updated..updated + removed].fill(Action::Removed);
        self.rng.shuffle(&mut actions);
        let mut added_before = vec![0; old.len() + 1];
        (0..added).for_each(|_| added_before[self.rng.usize(..=old.len())] += 1);

        let mut truth = Truth::default();
        let mut old = old.into_iter().zip(actions);
        for count in added_before {
            for _ in 0..count {
                let product = self.new_product();
                truth.added.push(product.clone());
                self.products.push(product);
            }
            match old.next() {
                Some((product, Action::Kept)) => self.products.push(product),
                Some((product, Action::Removed)) => truth.removed.push(product),
                Some((before, Action::Updated)) => {
                    let mut after = before.clone();
                    after.update(&mut self.rng);
                    self.products.push(after.clone());
                    truth.updated.push((before, after));
                }
                None => {}
            }
        }
        self.version += 1;
        truth
    }

    /// Puts the products in a random order without changing any.
    pub fn shuffle(&mut self) {
        self.rng.shuffle(&mut self.products);
    }

    /// The records that Feedmill should read, by key.
    pub fn records(&self, layout: Layout) -> BTreeMap<String, Value> {
        self.products.iter().map(|product| (product.id.clone(), product.record(layout))).collect()
    }

    /// Writes the feed to `out`.
    pub fn write(&self, layout: Layout, out: &mut impl Write) -> io::Result<()> {
        match layout {
            Layout::Xml => {
                let year = 2025 + self.version / 24;
                let hour = self.version % 24;
                writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<mywebstore>")?;
                writeln!(out, "<created_at>{year}-03-01 {hour:02}:00</created_at>\n<products>")?;
                self.products.iter().try_for_each(|product| product.write_xml(out))?;
                writeln!(out, "</products>\n</mywebstore>")
            }
            Layout::Csv => {
                writeln!(out, "{}", FIELDS.join(","))?;
                self.products.iter().try_for_each(|product| product.write_csv(out))
            }
            Layout::Json => {
                out.write_all(b"[")?;
                for (index, product) in self.products.iter().enumerate() {
                    write!(out, "{}{}", if index == 0 { "" } else { "," }, product.record(layout))?;
                }
                writeln!(out, "]")
            }
            Layout::JsonLines => {
                self.products.iter().try_for_each(|product| writeln!(out, "{}", product.record(layout)))
            }
        }
    }

    /// Returns the feed as bytes.
    pub fn bytes(&self, layout: Layout) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.products.len() * 820 + 256);
        self.write(layout, &mut bytes).expect("writing to memory");
        bytes
    }

    /// Writes the feed to a file.
    pub fn save(&self, layout: Layout, path: impl AsRef<Path>) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, File::create(path)?);
        self.write(layout, &mut out)?;
        out.flush()
    }

    fn new_product(&mut self) -> Product {
        self.next_id += 1;
        Product::new(self.next_id - 1, &self.words, &mut self.rng)
    }
}

/// The true changes between two versions of a catalogue. Each list is in feed order, before any shuffle.
#[derive(Clone, Debug, Default)]
pub struct Truth {
    /// The products that only the new version has.
    pub added: Vec<Product>,
    /// Each product before and after.
    pub updated: Vec<(Product, Product)>,
    /// The products that only the old version has.
    pub removed: Vec<Product>,
}

impl Truth {
    /// The complete changes that Feedmill should report, by key.
    pub fn changes(&self, layout: Layout) -> BTreeMap<String, Value> {
        let change = |op: &str, product: &Product| {
            (product.id.clone(), json!({"op": op, "key": product.id, "record": product.record(layout)}))
        };
        let updated = self.updated.iter().map(|(before, after)| {
            let (key, mut change) = change("updated", after);
            change["previous"] = differences(before, after).map(|(name, old, _)| (name, old)).collect();
            (key, change)
        });
        let added = self.added.iter().map(|product| change("added", product));
        let removed = self.removed.iter().map(|product| change("removed", product));
        added.chain(updated).chain(removed).collect()
    }

    /// The keys that were `added`, `updated` and `removed`, and under `fields` each update's old and new values.
    pub fn to_json(&self) -> Value {
        let keys = |products: &[Product]| products.iter().map(|product| &*product.id).collect::<Value>();
        let mut fields = Map::new();
        for (before, after) in &self.updated {
            let changed =
                differences(before, after).map(|(name, old, new)| (name, json!({"old": old, "new": new})));
            fields.insert(after.id.clone(), changed.collect());
        }
        json!({
            "added": keys(&self.added),
            "updated": fields.keys().collect::<Vec<_>>(),
            "removed": keys(&self.removed),
            "fields": fields,
        })
    }
}

/// The name, old value and new value of each field that differs.
fn differences<'a>(
    before: &'a Product,
    after: &'a Product,
) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
    let pairs = before.values().into_iter().zip(after.values());
    FIELDS
        .into_iter()
        .zip(pairs)
        .filter(|(_, (old, new))| old != new)
        .map(|(name, (old, new))| (name, old, new))
}
