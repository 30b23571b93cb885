//! Rakuten's product files, which have a header and a trailer row in place of column names.

use feedmill_model::Error;

use crate::error::truncated;

pub const DELIMITER: u8 = b'|';

/// The leading columns, as Rakuten's guidelines order them. Those that follow depend on the product's class.
pub const COLUMNS: [&str; 26] = [
    "product_id",
    "product_name",
    "sku_number",
    "primary_category",
    "secondary_category",
    "product_url",
    "product_image_url",
    "buy_url",
    "short_description",
    "long_description",
    "discount",
    "discount_type",
    "sale_price",
    "retail_price",
    "begin_date",
    "end_date",
    "brand",
    "shipping",
    "keywords",
    "manufacturer_part_number",
    "manufacturer_name",
    "shipping_information",
    "availability",
    "upc",
    "class_id",
    "currency",
];

/// Whether the text starts with `HDR|merchant id|name|time`.
pub fn has_header(text: &[u8]) -> bool {
    text.strip_prefix(b"HDR|").and_then(|rest| rest.first()).is_some_and(u8::is_ascii_digit)
}

/// Counts the product rows, and holds them against the count in the last row.
#[derive(Clone, Default)]
pub struct Trailer {
    rows: u64,
    stated: Option<u64>,
}

impl Trailer {
    /// Takes the next row that is not blank, and returns whether it is a product.
    pub fn is_product(&mut self, row: &[u8]) -> bool {
        let count = row.strip_prefix(b"TRL|").and_then(|rest| rest.split(|byte| *byte == DELIMITER).next());
        self.stated = count.and_then(|count| str::from_utf8(count).ok()?.trim().parse().ok());
        self.rows += u64::from(count.is_none());
        count.is_none()
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.stated {
            None => Err(truncated("the file ends without its TRL row")),
            Some(stated) if stated != self.rows => Err(truncated(format!(
                "the TRL row counts {stated} products, and the file has {}",
                self.rows
            ))),
            Some(_) => Ok(()),
        }
    }
}
