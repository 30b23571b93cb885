//! Shopify's CSV export, whose columns are known by name.

use feedmill_shape::{Span, Tree, Value, eq_ignore_case};

/// The columns whose values tell a Shopify product's variants apart.
pub const OPTION_COLUMNS: [&str; 3] = ["Option1 Value", "Option2 Value", "Option3 Value"];
/// How the names of Shopify's columns start if they describe one variant, in its older and its newer exports.
const VARIANT_COLUMNS: [&str; 17] = [
    "Variant",
    "Option1 Value",
    "Option2 Value",
    "Option3 Value",
    "SKU",
    "Barcode",
    "Price",
    "Compare",
    "Cost per item",
    "Inventory",
    "Continue selling",
    "Weight",
    "Requires shipping",
    "Fulfillment",
    "Charge tax",
    "Unit price",
    "Google Shopping / MPN",
];
/// A row is a variant if it has one of these. Other rows only add an image.
const VARIANT_SIGNS: [&str; 5] = ["Option1 Value", "Variant SKU", "Variant Price", "SKU", "Price"];
/// These columns list the product's images down its rows, whichever variants those rows are.
const IMAGE_COLUMNS: [&str; 4] = ["Image Src", "Image Position", "Image Alt Text", "Product image URL"];

/// The column that a Shopify export's rows are grouped by.
pub fn shopify_handle(columns: &[String]) -> Option<&String> {
    let find = |names: &[&str]| {
        columns.iter().find(|column| names.iter().any(|name| name.eq_ignore_ascii_case(column)))
    };
    find(&["Option1 Value", "Variant SKU", "Variant Price", "Image Src"]).and(find(&["Handle", "URL handle"]))
}

/// Whether this is what Shopify writes as the option of a product that has none.
pub fn is_default_option(value: &str) -> bool {
    value == "Default Title"
}

/// Whether the column describes one variant, and not its product.
fn is_of_variant(column: &str) -> bool {
    let starts =
        |known: &&str| column.get(..known.len()).is_some_and(|start| start.eq_ignore_ascii_case(known));
    VARIANT_COLUMNS.iter().any(starts)
}

fn is_in(columns: &[&str], name: &str) -> bool {
    columns.iter().any(|known| eq_ignore_case(name, known))
}

/// Adds the first row's columns that describe the product, and the images of all the rows, to the pending members.
pub fn push_product(tree: &mut Tree, rows: &[Value]) {
    for (position, row) in rows.iter().enumerate() {
        tree.push_members(*row, |name| is_in(&IMAGE_COLUMNS, name) || position == 0 && !is_of_variant(name));
    }
}

/// Adds each row that is a variant to the pending members, as an item without the product's images.
pub fn push_variants(tree: &mut Tree, rows: &[Value]) {
    for row in rows {
        if tree.fields(*row).any(|(name, _)| is_in(&VARIANT_SIGNS, name)) {
            let start = tree.pending();
            tree.push_members(*row, |name| !is_in(&IMAGE_COLUMNS, name));
            let variant = tree.object(start);
            tree.push(Span::default(), variant);
        }
    }
}
