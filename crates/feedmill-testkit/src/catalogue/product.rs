//! One product: how it is made, how it changes, and how it is written and read.

use std::io::{self, Write};

use fastrand::Rng;
use serde_json::{Map, Value};

use super::layout::Layout;
use super::words::{AVAILABILITY, BRANDS, COLOURS, KINDS, VARIANTS, VAT, Words, pick};

/// The field names, in the order that every layout writes them.
pub const FIELDS: [&str; 14] = [
    "id",
    "name",
    "link",
    "image",
    IMAGES,
    "category",
    "price_with_vat",
    "vat",
    "manufacturer",
    "mpn",
    "ean",
    "availability",
    "quantity",
    "description",
];
const IMAGES: &str = "additional_imageurl";
const SHOP: &str = "https://shop.example";

/// One catalogue entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Product {
    /// The record's key, a number that is unique in the catalogue.
    pub id: String,
    /// The title, which XML wraps in CDATA.
    pub name: String,
    /// The URL of the product's page.
    pub link: String,
    /// The URL of the main image.
    pub image: String,
    /// Up to three URLs joined by commas: one CSV cell, but an XML element each.
    pub additional_imageurl: String,
    /// The path of categories that the product is in.
    pub category: &'static str,
    /// The price, with two decimals. An update may change it.
    pub price_with_vat: String,
    /// The tax rate, in percent.
    pub vat: &'static str,
    /// The brand.
    pub manufacturer: &'static str,
    /// The manufacturer's part number.
    pub mpn: String,
    /// An EAN-13 barcode with a valid check digit.
    pub ean: String,
    /// A phrase in Greek or English that says when the product ships.
    pub availability: &'static str,
    /// The number in stock, below 200. An update may change it.
    pub quantity: String,
    /// Free text, which may contain commas, quotes, markup and line ends.
    pub description: String,
}

impl Product {
    pub(super) fn new(id: u64, words: &Words, rng: &mut Rng) -> Self {
        let (kind, slug, category) = pick(rng, KINDS);
        let brand = pick(rng, BRANDS);
        let mpn = format!("{}{:06X}", &brand[..1], rng.u32(..1 << 24));
        let picture = format!("{SHOP}/i/{:08x}", rng.u32(..));
        let roll = rng.u8(..100);
        let extra = [45, 75, 90].into_iter().filter(|&step| roll >= step).count();
        let images: Vec<String> = (1..=extra).map(|n| format!("{picture}-{n}.jpg")).collect();
        Self {
            id: id.to_string(),
            name: format!("{brand} {kind} {mpn} {} {}", pick(rng, VARIANTS), pick(rng, COLOURS)),
            link: format!("{SHOP}/{slug}-{id}"),
            image: format!("{picture}.jpg"),
            additional_imageurl: images.join(","),
            category,
            price_with_vat: money(99 + (8.3 + 1.1 * normal(rng)).exp() as u64),
            vat: pick(rng, VAT),
            manufacturer: brand,
            mpn,
            ean: ean13(520_000_000_000 + rng.u64(..1_000_000_000)),
            availability: pick(rng, AVAILABILITY),
            quantity: rng.u32(..200).to_string(),
            description: words.description(rng),
        }
    }

    /// Gives the product another price, another quantity, or both.
    pub(super) fn update(&mut self, rng: &mut Rng) {
        let roll = rng.f64();
        if roll < 0.6 {
            let cents: u64 = self.price_with_vat.replace('.', "").parse().expect("a price");
            let step = rng.u64(1..=(cents / 5).max(1));
            self.price_with_vat = money(if rng.bool() && step < cents { cents - step } else { cents + step });
        }
        if roll >= 0.4 {
            let quantity: u32 = self.quantity.parse().expect("a quantity");
            self.quantity = ((quantity + rng.u32(1..200)) % 200).to_string();
        }
    }

    /// The values of [`FIELDS`].
    pub fn values(&self) -> [&str; 14] {
        [
            &self.id,
            &self.name,
            &self.link,
            &self.image,
            &self.additional_imageurl,
            self.category,
            &self.price_with_vat,
            self.vat,
            self.manufacturer,
            &self.mpn,
            &self.ean,
            self.availability,
            &self.quantity,
            &self.description,
        ]
    }

    /// The record that Feedmill should read from this product.
    pub fn record(&self, layout: Layout) -> Value {
        let mut record = Map::new();
        for (name, value) in FIELDS.into_iter().zip(self.values()).filter(|(_, value)| !value.is_empty()) {
            let is_list = layout == Layout::Xml && name == IMAGES && value.contains(',');
            record.insert(name.to_owned(), if is_list { value.split(',').collect() } else { value.into() });
        }
        record.into()
    }

    pub(super) fn write_xml(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(b"<product>\n")?;
        for (name, value) in FIELDS.into_iter().zip(self.values()) {
            match name {
                "name" | "description" => writeln!(out, "<{name}><![CDATA[{value}]]></{name}>")?,
                IMAGES => {
                    value.split_terminator(',').try_for_each(|url| writeln!(out, "<{name}>{url}</{name}>"))?
                }
                _ if value.contains(['&', '<', '>']) => {
                    let escaped = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                    writeln!(out, "<{name}>{escaped}</{name}>")?;
                }
                _ => writeln!(out, "<{name}>{value}</{name}>")?,
            }
        }
        out.write_all(b"</product>\n")
    }

    pub(super) fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        for (index, value) in self.values().into_iter().enumerate() {
            if value.contains([',', '"', '\n']) {
                write!(out, "\"{}\"", value.replace('"', "\"\""))?;
            } else {
                out.write_all(value.as_bytes())?;
            }
            out.write_all(if index + 1 == FIELDS.len() { b"\n" } else { b"," })?;
        }
        Ok(())
    }
}

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

/// A standard normal number, by the Box-Muller method.
fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Twelve digits and their EAN-13 check digit.
fn ean13(body: u64) -> String {
    let digits = format!("{body:012}");
    let sum: u32 = digits.bytes().zip([1, 3].iter().cycle()).map(|(d, w)| u32::from(d - b'0') * w).sum();
    format!("{digits}{}", (10 - sum % 10) % 10)
}
