//! What a table's columns say about its variants.

use std::collections::BTreeMap;

use feedmill_shape::words::{LIKELY, Name, Role as Field};
use feedmill_shape::{eq_ignore_case, fold};

use super::shopify::shopify_handle;
use crate::vocabulary::{Meaning, Role};

/// No shop has more columns, and scoring a name costs far more than reading it.
const MAX_COLUMNS: usize = 1000;
/// The most columns by which a row can be named as a parent.
const MAX_IDS: usize = 4;

const PRICES: [Field; 11] = [
    Field::Price,
    Field::SalePrice,
    Field::WasPrice,
    Field::Discount,
    Field::DiscountAmount,
    Field::DiscountPercent,
    Field::DiscountMode,
    Field::OnSale,
    Field::SaleStarts,
    Field::SaleEnds,
    Field::SaleDates,
];
const STOCKS: [Field; 4] = [Field::Quantity, Field::Availability, Field::SoldOut, Field::Unlimited];

/// What a column holds, as far as that decides whether a variant inherits it.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum ColumnKind {
    /// A price, or something that qualifies one.
    Price,
    Stock,
    /// An id or a barcode.
    Code,
    /// What sets a variant apart, such as its size.
    Option,
    Image,
    /// Whether the row is a product or a variant.
    RowType,
    Other,
}

#[derive(Clone, Debug, Hash)]
pub struct VariantColumns {
    kinds: BTreeMap<String, ColumnKind>,
    /// The column in which a variant names its product's row, unless the rows are grouped by their key.
    pub parent: Option<String>,
    /// The columns by which it may do so.
    pub ids: Vec<String>,
}

impl VariantColumns {
    /// For rows that are grouped by `key`, and whose variants may be known to differ in `expand_key`.
    pub fn of_groups(columns: &[String], key: &[String], expand_key: &[String]) -> VariantColumns {
        let is_in =
            |names: &[String], column: &str| names.iter().any(|name| eq_ignore_case(name.trim(), column));
        let kind = |column: &String| match kind(column) {
            _ if is_in(key, column) => ColumnKind::Other,
            ColumnKind::Other if is_in(expand_key, column) => ColumnKind::Option,
            kind => kind,
        };
        let kinds = columns.iter().take(MAX_COLUMNS).map(|column| (column.clone(), kind(column)));
        VariantColumns { kinds: kinds.collect(), parent: None, ids: Vec::new() }
    }

    /// For a table in which a variant names its product's row, if this is one.
    pub fn of_parents(columns: &[String], key: &[String]) -> Option<VariantColumns> {
        let columns = &columns[..columns.len().min(MAX_COLUMNS)];
        let parent = columns.iter().find(|column| crate::vocabulary::is(column, Role::Parent))?;
        let mut found = VariantColumns::of_groups(columns, &[], &[]);
        let is_key = |column: &&String| key.iter().any(|name| eq_ignore_case(name.trim(), column));
        found.kinds.extend(columns.iter().filter(is_key).map(|column| (column.clone(), ColumnKind::Code)));
        let is_id = |column: &&String| is_key(column) || Meaning::of(column).id_rank.is_some();
        found.ids = columns.iter().filter(is_id).take(MAX_IDS).cloned().collect();
        Some(VariantColumns { parent: Some(parent.clone()), ..found })
    }

    pub fn kind(&self, column: &str) -> ColumnKind {
        self.kinds.get(column).copied().unwrap_or(ColumnKind::Other)
    }
}

fn kind(column: &str) -> ColumnKind {
    let name = Name::new(column);
    let is = |fields: &[Field]| fields.iter().any(|field| name.score(*field) >= Some(LIKELY));
    match () {
        () if is(&[Field::Image, Field::Images]) => ColumnKind::Image,
        // Magento marks the columns that list a product's links, tiers and store views in this way.
        () if column.starts_with('_') => ColumnKind::Other,
        () if crate::vocabulary::is(column, Role::RowType) => ColumnKind::RowType,
        () if crate::vocabulary::is(column, Role::Option) || is(&[Field::Color, Field::Size]) => {
            ColumnKind::Option
        }
        () if is(&PRICES) => ColumnKind::Price,
        () if is(&STOCKS) => ColumnKind::Stock,
        () if is(&[Field::Id, Field::Gtin]) => ColumnKind::Code,
        () => ColumnKind::Other,
    }
}

/// The column that a platform's export is grouped by even while no product has variants, and whether only a product's
/// first row has it.
pub fn known_grouping(columns: &[String]) -> Option<(&String, bool)> {
    let folded: Vec<_> = columns.iter().take(MAX_COLUMNS).map(|column| fold(column)).collect();
    let find = |name: &str| folded.iter().position(|own| own == name).map(|at| &columns[at]);
    let wix = || find("fieldtype").and(find("handleid").or(find("handle")));
    let squarespace = || find("variantidnoneditable").and(find("productidnoneditable"));
    let repeated = shopify_handle(columns).or_else(wix).map(|column| (column, false));
    repeated.or_else(|| Some((squarespace()?, true)))
}
