//! Lays the fields of a supplement or an override over a record, and keeps the values that belong together consistent.

use feedmill_shape::eq_ignore_case;

use crate::change::json::{NULL, unquote};
use crate::change::overlay::Fields;

const PRICE: &[u8] = br#""price""#;
const SALE_PRICE: &[u8] = br#""sale_price""#;
const SALE_DATES: [&[u8]; 2] = [br#""sale_starts""#, br#""sale_ends""#];
const QUANTITY: &[u8] = br#""quantity""#;
const AVAILABILITY: &[u8] = br#""availability""#;
const IN_STOCK: &[u8] = br#""in_stock""#;
const BACKORDER: &[u8] = br#""backorder""#;
const OUT_OF_STOCK: &[u8] = br#""out_of_stock""#;

/// How the records of one primary take other fields.
pub struct Layering {
    pub is_product: bool,
    /// The fields that hold the record's key, and so stay.
    pub key_fields: Vec<String>,
}

impl Layering {
    pub fn apply<'a>(&self, record: &mut Fields<'a>, mut layer: Fields<'a>) {
        layer.retain(|name| !is_among(name, &self.key_fields));
        if !self.is_product {
            layer.spell_as(record);
            return record.overlay(&layer);
        }
        let has = |name: &[u8]| layer.iter().any(|(own, _)| own == name);
        // Dates belong to the sale that they came with.
        if has(SALE_PRICE) {
            SALE_DATES.into_iter().for_each(|name| record.set(name, NULL));
        }
        let is_waiting = record.get(AVAILABILITY) == Some(BACKORDER)
            && number(record.get(QUANTITY)).is_some_and(|it| it <= 0.0);
        record.overlay(&layer);
        match number(layer.get(QUANTITY)).filter(|_| !has(AVAILABILITY)) {
            Some(..=0.0) => record.set(AVAILABILITY, OUT_OF_STOCK),
            Some(_) if is_waiting || record.get(AVAILABILITY).is_none_or(|it| it == OUT_OF_STOCK) => {
                record.set(AVAILABILITY, IN_STOCK);
            }
            _ => {}
        }
    }

    /// Ends a sale that is no lower than the price. That waits for the last layer, which may raise the price again.
    pub fn finish(&self, record: &mut Fields) {
        let [price, sale] = [PRICE, SALE_PRICE].map(|name| number(record.get(name)));
        if self.is_product && sale.is_none_or(|sale| price.is_some_and(|price| sale >= price)) {
            record.retain(|name| name != SALE_PRICE && !SALE_DATES.contains(&name));
        }
    }

    /// The name of the values that a field belongs together with. They yield to a newer value of the primary as one.
    pub fn group(&self, name: &[u8]) -> String {
        match unquote(name).unwrap_or_default().as_ref() {
            "sale_price" | "sale_starts" | "sale_ends" | "currency" if self.is_product => "price".to_owned(),
            "availability" if self.is_product => "quantity".to_owned(),
            name => name.to_lowercase(),
        }
    }
}

/// Takes away an `in_stock` that only follows from the quantity, so that it does not end the primary's preorder.
pub fn leave_only_count(row: &mut Fields) {
    if row.get(AVAILABILITY) == Some(IN_STOCK) && number(row.get(QUANTITY)).is_some_and(|it| it > 0.0) {
        row.retain(|name| name != AVAILABILITY);
    }
}

/// Whether a JSON string is one of these names, whatever its letter case.
pub fn is_among(name: &[u8], names: &[String]) -> bool {
    unquote(name).is_some_and(|name| names.iter().any(|other| eq_ignore_case(&name, other)))
}

fn number(value: Option<&[u8]>) -> Option<f64> {
    unquote(value?)?.parse().ok()
}
