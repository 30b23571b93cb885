//! What is known of a record before it is shaped.

use crate::record::tree::Value;

/// One record that is about to be shaped.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The record. After `expand`, it has its product's fields under its own.
    pub record: Value,
    /// The product that it is a variant of, or else the record itself.
    pub product: Value,
    /// The record's key.
    pub key: &'a str,
    /// The product's key, if the feed is expanded.
    pub product_key: Option<&'a str>,
}

impl Input<'_> {
    /// A record that is not a variant, and whose key plays no part.
    pub fn plain(record: Value) -> Self {
        Input { record, product: record, key: "", product_key: None }
    }
}
