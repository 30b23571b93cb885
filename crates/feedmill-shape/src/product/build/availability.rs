//! Works out whether a product can be bought, and how many there are.

use feedmill_model::{Fix, Hint};
use rust_decimal::Decimal;
use serde_json::json;

use super::product::Product;
use crate::product::dialect::Dialect;
use crate::product::stock::{AVAILABILITIES, BACKORDER, IN_STOCK, OUT_OF_STOCK, PREORDER, is_draft};
use crate::product::values::scalar;
use crate::record::problem::ProblemKind;
use crate::words::Role;

/// An availability and a quantity.
pub type Stock = (Option<&'static str>, Option<Decimal>);

impl Product<'_, '_> {
    /// The first value of a role that means one of the `allowed` words. It is a problem if there is none, unless a
    /// value is known to mean nothing.
    pub fn word(&mut self, role: Role, name: &str, allowed: &[&'static str]) -> Option<&'static str> {
        let dialect = if self.take_rule(name, role) { Dialect::common() } else { self.map.dialect };
        let Product { values, meanings, .. } = self;
        let mut unknown = None;
        for found in values.all(role) {
            // Of several stores or warehouses, the best counts.
            let texts =
                self.tree.items(found.value).filter_map(|item| self.tree.text_of(scalar(self.tree, item)));
            let mut place = |text: &&str| {
                allowed.iter().position(|it| Some(*it) == meanings.of(dialect, text)).unwrap_or(usize::MAX)
            };
            let Some(text) = texts.reduce(|best, text| if place(&text) < place(&best) { text } else { best })
            else {
                continue;
            };
            match meanings.of(dialect, text) {
                Some("") => return None,
                Some(meaning) if allowed.contains(&meaning) => return Some(meaning),
                _ => unknown = unknown.or(Some((found, text))),
            }
        }
        let (found, text) = unknown?;
        self.log.add(ProblemKind::UnknownValue, name, Some(text), || {
            let from = Some(found.name(self.map, self.tree)).filter(|from| !from.is_empty());
            let Some(from) = from else {
                return Some(format!("add it to the `map` of `fields.{name}`").into());
            };
            let fix = |word: &&str| {
                Fix::rule(name, json!({"from": from, "map": {feedmill_model::clip(text, 200): word}}))
            };
            // The last word promises the buyer least, in case the rule is pasted as it is.
            let fixes = Vec::from_iter(allowed.iter().rev().map(fix));
            Some(Hint { text: format!("map it to one of {}, as in {}", allowed.join(", "), fixes[0]), fixes })
        });
        None
    }

    /// Adds the stock of the variant that has just been read to that of the others.
    pub fn add_stock(&mut self, (availability, quantity): Stock) -> Stock {
        let (its_availability, its_quantity) = self.stock();
        let availability = [availability, its_availability]
            .into_iter()
            .flatten()
            .min_by_key(|it| AVAILABILITIES.iter().position(|known| known == it));
        let quantity = match (quantity, its_quantity) {
            (Some(sum), Some(more)) if self.rule("quantity").is_none() => {
                Some(sum.max(Decimal::ZERO).saturating_add(more.max(Decimal::ZERO)))
            }
            (sum, own) => own.or(sum),
        };
        (availability, quantity)
    }

    /// The stock of the variant that has just been read. It may use only the roles that `is_of_stock` lists.
    fn stock(&mut self) -> Stock {
        self.take_rule("quantity", Role::Quantity);
        // A stock column may hold words, and WooCommerce writes `parent` for a variant whose product counts it.
        let stock = self.first(Role::Quantity).and_then(|(_, value)| {
            let is_number = self.format.read(self.tree, value)?.is_ok();
            let text = self.tree.text_of(value).filter(|_| !is_number)?;
            if text == "parent" { Some("") } else { self.meanings.of(Dialect::common(), text) }
        });
        let quantity =
            if stock.is_some() { None } else { self.amount(Role::Quantity).map(|amount| amount.number) };
        let quantity = quantity.or_else(|| self.sum_of_stocks());
        let said = self.word(Role::Availability, "availability", &AVAILABILITIES);
        if self.rule("availability").is_some() {
            return (said, quantity);
        }
        let is_yes = |role| self.flag(role) == Some(true);
        let is_empty = quantity.is_some_and(|quantity| quantity <= Decimal::ZERO);
        // Shopify does not count the stock of a variant without a tracker, which its JSON writes as null.
        let has_tracker =
            self.map.has(Role::Tracker) || self.map.omits_tracker && self.first(Role::Policy).is_some();
        let is_uncounted = has_tracker && self.first(Role::Tracker).is_none()
            || self.flag(Role::Tracked) == Some(false)
            || is_yes(Role::Unlimited);
        let availability = match () {
            _ if is_yes(Role::Preorder) => Some(PREORDER),
            _ if is_yes(Role::SoldOut) || is_empty && self.map.zero_is_sold_out => Some(OUT_OF_STOCK),
            _ if self.first(Role::Availability).is_some() => said,
            _ if is_uncounted => return (Some(IN_STOCK), None),
            _ if is_empty => Some(if is_yes(Role::Policy) { BACKORDER } else { OUT_OF_STOCK }),
            _ => (quantity.map(|_| IN_STOCK))
                .or(stock.filter(|meaning| AVAILABILITIES.contains(meaning)))
                .or(self.flag(Role::SoldOut).map(|_| IN_STOCK)),
        };
        (availability, quantity)
    }

    fn sum_of_stocks(&self) -> Option<Decimal> {
        let all = self.values.all(Role::Stocks).iter().flat_map(|found| self.tree.items(found.value));
        let counts = all.filter_map(|item| self.format.read(self.tree, scalar(self.tree, item))?.ok());
        counts
            .map(|it| it.number.max(Decimal::ZERO))
            .reduce(Decimal::saturating_add)
            .filter(|_| self.rule("quantity").is_none())
    }

    /// Whether the shop does not show the product.
    pub fn is_draft(&self) -> bool {
        let says_so = |role, is_flag| {
            let mut texts = self.values.all(role).iter().filter_map(|found| self.tree.text_of(found.value));
            texts.any(|text| is_draft(text, is_flag) || is_flag && self.map.draft_values.contains(&text))
        };
        says_so(Role::Published, true)
            || says_so(Role::Status, false)
            || self.flag(Role::Hidden) == Some(true)
    }
}
