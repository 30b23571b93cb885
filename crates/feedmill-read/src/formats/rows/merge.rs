//! Makes one product of its rows, and decides what a variant inherits from its product's row.

use feedmill_shape::{ROWS, Span, Tree, Value};

use super::columns::{ColumnKind, VariantColumns};
use super::shopify;

/// A row that has none of these only adds an image or a category.
const VARIANT_SIGNS: [ColumnKind; 4] =
    [ColumnKind::Price, ColumnKind::Stock, ColumnKind::Code, ColumnKind::Option];
/// What a column of row types calls a variant.
const VARIANT_TYPES: [&str; 5] = ["variant", "variation", "sku", "child", "simple"];

/// Makes one product of its rows. It has what its variants share, and those as a list.
pub fn merge_variants(tree: &mut Tree, rows: &[Value], columns: &VariantColumns) -> Value {
    let Some((&first, later)) = rows.split_first() else { return Value::Empty };
    let is_variant =
        |row: &Value| tree.fields(*row).any(|(name, _)| VARIANT_SIGNS.contains(&columns.kind(name)));
    let (mut variants, additions): (Vec<_>, Vec<_>) = later.iter().copied().partition(is_variant);
    let varies = |kind| variants.iter().any(|row| has(tree, *row, columns, kind));
    let own: Vec<_> = VARIANT_SIGNS.into_iter().filter(|kind| varies(*kind)).collect();
    let has_variants = !variants.is_empty();
    let mut options: Vec<_> =
        variants.iter().flat_map(|row| names(tree, *row, columns, ColumnKind::Option)).collect();
    options.sort_unstable();
    options.dedup();
    let options: Vec<_> = options.into_iter().map(str::to_owned).collect();
    if variants.first().is_none_or(|next| !is_only_product(tree, first, *next, columns)) {
        variants.insert(0, first);
    }

    let start = tree.pending();
    tree.push_members(first, |name| match columns.kind(name) {
        ColumnKind::Code => !has_variants,
        ColumnKind::Option => !options.iter().any(|option| option == name),
        kind => !own.contains(&kind),
    });
    for row in additions {
        tree.push_members(row, |name| columns.kind(name) == ColumnKind::Image);
    }
    let list_start = tree.pending();
    let mut prices = None;
    for row in variants {
        let row_start = tree.pending();
        // Prices are inherited all together or not at all, or a variant would get another one's sale.
        if own.contains(&ColumnKind::Price) && !has(tree, row, columns, ColumnKind::Price) {
            let prices = *prices.get_or_insert_with(|| prices_of(tree, first, columns));
            tree.push_members(prices, |_| true);
        }
        tree.push_members(row, |_| true);
        let variant = tree.object(row_start);
        tree.push(Span::default(), variant);
    }
    finish_product(tree, start, list_start)
}

/// The same for a Shopify export.
pub fn merge_shopify(tree: &mut Tree, rows: &[Value]) -> Value {
    let start = tree.pending();
    shopify::push_product(tree, rows);
    let list_start = tree.pending();
    shopify::push_variants(tree, rows);
    finish_product(tree, start, list_start)
}

/// The same where nothing is known about the columns. It has the first row's fields, and all the rows as a list.
pub fn merge_plain(tree: &mut Tree, rows: &[Value]) -> Value {
    let Some(&first) = rows.first() else { return Value::Empty };
    let start = tree.pending();
    tree.push_members(first, |_| true);
    let list_start = tree.pending();
    for row in rows {
        let row_start = tree.pending();
        tree.push_members(*row, |_| true);
        let copy = tree.object(row_start);
        tree.push(Span::default(), copy);
    }
    finish_product(tree, start, list_start)
}

/// Finishes a product whose own members are pending from `start` on, and its rows from `list_start` on.
fn finish_product(tree: &mut Tree, start: usize, list_start: usize) -> Value {
    let name = tree.add_text(ROWS);
    let list = tree.list(list_start);
    tree.push(name, list);
    tree.object_with_lists(start)
}

/// The row with only its prices, so that each variant need not go through all of a wide one.
fn prices_of(tree: &mut Tree, row: Value, columns: &VariantColumns) -> Value {
    let start = tree.pending();
    tree.push_members(row, |name| columns.kind(name) == ColumnKind::Price);
    tree.object(start)
}

/// A variant's row, with what it lacks from the row that it names as its parent.
pub fn inherit(tree: &mut Tree, row: Value, parent: Value, columns: &VariantColumns) -> Value {
    let has_price = has(tree, row, columns, ColumnKind::Price);
    let start = tree.pending();
    tree.push_members(parent, |name| match columns.kind(name) {
        ColumnKind::Price => !has_price,
        kind => matches!(kind, ColumnKind::Image | ColumnKind::Other),
    });
    tree.push_members(row, |_| true);
    tree.object_with_last(start)
}

/// Whether the first row only describes the product. On other platforms it is the first variant too.
fn is_only_product(tree: &Tree, first: Value, variant: Value, columns: &VariantColumns) -> bool {
    let text = |row, name| tree.text_of(tree.get(row, name));
    let differs = |name| {
        let is_variant =
            |row| text(row, name).map(|it| VARIANT_TYPES.iter().any(|known| known.eq_ignore_ascii_case(it)));
        (is_variant(first), is_variant(variant)) == (Some(false), Some(true))
    };
    let telling =
        [ColumnKind::Option, ColumnKind::Code].into_iter().find(|kind| has(tree, variant, columns, *kind));
    names(tree, variant, columns, ColumnKind::RowType).any(differs)
        || telling
            .is_some_and(|kind| names(tree, variant, columns, kind).all(|name| text(first, name).is_none()))
}

fn names<'a>(
    tree: &'a Tree,
    row: Value,
    columns: &VariantColumns,
    kind: ColumnKind,
) -> impl Iterator<Item = &'a str> {
    tree.fields(row).map(|(name, _)| name).filter(move |name| columns.kind(name) == kind)
}

fn has(tree: &Tree, row: Value, columns: &VariantColumns, kind: ColumnKind) -> bool {
    names(tree, row, columns, kind).next().is_some()
}
