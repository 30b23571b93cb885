//! Reads the text of one value, such as a price, HTML or a URL.

pub mod barcode;
pub mod html;
pub mod number;
pub mod query;
pub mod units;
