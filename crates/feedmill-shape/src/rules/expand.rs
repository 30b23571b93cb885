//! `expand`: makes a record of each item of a list, and of each variant of a Shopify export.

use crate::record::field::Field;
use crate::record::names::eq_ignore_case;
use crate::record::tree::{Span, TEXT, Tree, Value};

/// The name of the list that holds the rows of a group.
pub const ROWS: &str = "rows";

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

/// The list that `expand` names.
#[derive(Clone, Debug)]
pub struct Expand(Field);

impl Expand {
    pub(crate) fn new(path: &str) -> Expand {
        Expand(Field::new(path))
    }

    /// The list's field.
    pub fn field(&self) -> &Field {
        &self.0
    }

    /// Whether the items are the rows of a group.
    pub fn is_rows(&self) -> bool {
        self.0.name() == ROWS
    }

    /// Appends the list's items to `items`, each as an object, and returns the product without the list.
    pub fn take_items(&self, tree: &mut Tree, product: Value, items: &mut Vec<Value>) -> Value {
        let list = self.0.get(tree, product);
        let first = items.len();
        items.extend(tree.items(list));
        // XML puts the items in an element of their own, which users often name instead of the items.
        if let [wrapper @ Value::Object(span)] = items[first..]
            && span.range().len() == 1
            && let Some((_, inner)) = tree.fields(wrapper).next()
            && tree.items(inner).all(|item| matches!(item, Value::Object(_)) && tree.text_of(item).is_none())
        {
            items.truncate(first);
            items.extend(tree.items(inner));
        }
        for item in &mut items[first..] {
            *item = self.as_object(tree, *item);
        }
        self.0.edit(tree, product, |_, _| Value::Empty)
    }

    /// An item's text becomes a field that is named after the list, as `size` is for `sizes/size`.
    fn as_object(&self, tree: &mut Tree, item: Value) -> Value {
        let is_object = matches!(item, Value::Object(_));
        if is_object && tree.get(item, TEXT) == Value::Empty {
            return item;
        }
        let start = tree.pending();
        let name = tree.add_text(self.0.last_step());
        let members = if let Value::Object(span) = item { span } else { Span::default() };
        for index in members.range() {
            let member = tree.members[index];
            tree.push(if tree.str(member.name) == TEXT { name } else { member.name }, member.value);
        }
        tree.push(name, if is_object { Value::Empty } else { item });
        tree.object_with_last(start)
    }
}

/// Whether this is what Shopify writes as the option of a product that has none.
pub fn is_default_option(value: &str) -> bool {
    value == "Default Title"
}

/// Makes one product of the rows that share a key. It has the first row's fields, and all the rows as a list.
///
/// In a Shopify export, the product has only the columns that describe it, and the list has only the variants.
pub fn merge_rows(tree: &mut Tree, rows: &[Value], is_shopify: bool) -> Value {
    let is_in =
        |names: &[&str], name: &str| is_shopify && names.iter().any(|known| eq_ignore_case(name, known));
    let is_of_variant = |name: &str| {
        let starts =
            |known: &&str| name.get(..known.len()).is_some_and(|start| start.eq_ignore_ascii_case(known));
        is_shopify && VARIANT_COLUMNS.iter().any(starts)
    };
    let start = tree.pending();
    for (position, row) in rows.iter().enumerate() {
        tree.push_members(*row, |name| is_in(&IMAGE_COLUMNS, name) || position == 0 && !is_of_variant(name));
    }
    let list_start = tree.pending();
    for row in rows {
        if !is_shopify || tree.fields(*row).any(|(name, _)| is_in(&VARIANT_SIGNS, name)) {
            let row_start = tree.pending();
            tree.push_members(*row, |name| !is_in(&IMAGE_COLUMNS, name));
            let variant = tree.object(row_start);
            tree.push(Span::default(), variant);
        }
    }
    let name = tree.add_text(ROWS);
    let list = tree.list(list_start);
    tree.push(name, list);
    tree.object_with_lists(start)
}
