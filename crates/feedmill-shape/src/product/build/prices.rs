//! Works out the regular price, the reduced one and their currency.

use feedmill_model::{Fix, Time, hint};
use rust_decimal::{Decimal, RoundingStrategy};
use serde_json::json;

use super::product::Product;
use crate::product::dates::{Edge, Unclear};
use crate::product::values::{currency_of, scalar};
use crate::record::problem::ProblemKind;
use crate::record::tree::Value;
use crate::text::number::Amount;
use crate::text::units::currency_code;
use crate::words::Role;

/// The currencies whose smallest unit is the whole one.
const WITHOUT_CENTS: [&str; 8] = ["JPY", "KRW", "VND", "CLP", "ISK", "PYG", "XAF", "XOF"];
const MAX_MINOR_DIGITS: u32 = 8;

#[derive(Default)]
pub struct Prices {
    pub regular: Option<Decimal>,
    pub reduced: Option<Decimal>,
    pub currency: Option<&'static str>,
    /// When the sale starts and ends.
    pub dates: [Option<Time>; 2],
}

impl Product<'_, '_> {
    pub fn prices(&mut self) -> Prices {
        let source = self.values.all(Role::Price).first().map(|found| found.value);
        let has_price = self.take_rule("price", Role::Price);
        let has_sale_price = self.take_rule("sale_price", Role::SalePrice);
        let surcharge = if has_price { None } else { self.amount(Role::Surcharge) };
        let price = self.amount(Role::Price).and_then(|price| {
            let number = price.number.checked_add(surcharge.map_or(Decimal::ZERO, |it| it.number))?;
            (number > Decimal::ZERO).then_some(Amount { number, ..price })
        });
        let sale = self.positive(Role::SalePrice);
        let is_only_price = !has_price && !self.map.has(Role::Price) && !self.shape.is_supplement;
        let now = price.or(sale.filter(|_| is_only_price));
        let currency = self.currency(now.and_then(|it| it.currency), source);
        let Some(now) = now else { return self.sale_alone(sale, currency) };
        // A rule gives the regular price itself, perhaps in another unit than the feed's other amounts.
        let was = if has_price { None } else { self.positive(Role::WasPrice) };
        let digits = self.minor_digits(currency);
        let scaled = |number: Decimal, is_ruled: bool| {
            if is_ruled || digits == 0 { number } else { number * Decimal::new(1, digits) }
        };
        let stated = now.currency.or(currency);
        let sale = self.in_currency(sale, Role::SalePrice, stated).map(|it| scaled(it, has_sale_price));
        let was = self.in_currency(was, Role::WasPrice, stated).map(|it| scaled(it, false));
        let now = scaled(now.number, has_price);
        let is_on = has_sale_price || self.flag(Role::OnSale) != Some(false);
        let discounted = if has_price || has_sale_price || !is_on { Ok(None) } else { self.discounted(now) };
        let Ok(discounted) = discounted else { return Prices { currency, ..Prices::default() } };
        let regular = was.map_or(now, |was| was.max(now));
        let mut prices = Prices { regular: Some(regular), currency, ..Prices::default() };
        let is_lower = |it: &Decimal| *it > Decimal::ZERO && *it < regular;
        let offered = [sale.filter(|_| is_on), discounted].into_iter().flatten().filter(is_lower).min();
        let current = Some(now).filter(|it| !has_sale_price && is_lower(it));
        if offered.is_some() || current.is_some() {
            let dates = self.running_sale();
            // A price that the shop calls current is what the buyer pays, whatever the dates say.
            let undated = current
                .filter(|now| dates.is_some() || offered != Some(*now) && self.map.has(Role::SalePrice));
            prices.reduced = [offered.filter(|_| dates.is_some()), undated].into_iter().flatten().min();
            prices.dates = dates.unwrap_or_default();
        }
        prices
    }

    /// The prices of a record without a regular one. Only a supplement's can be on sale, since its primary has that.
    fn sale_alone(&mut self, sale: Option<Amount>, currency: Option<&'static str>) -> Prices {
        let sale = sale.filter(|_| self.shape.is_supplement && self.flag(Role::OnSale) != Some(false));
        let dates = sale.and_then(|_| self.running_sale());
        let digits = if self.rule("sale_price").is_some() { 0 } else { self.minor_digits(currency) };
        let reduced = dates.and(sale).map(|sale| sale.number * Decimal::new(1, digits));
        Prices { reduced, dates: dates.unwrap_or_default(), currency, ..Prices::default() }
    }

    fn positive(&mut self, role: Role) -> Option<Amount> {
        self.amount(role).filter(|amount| amount.number > Decimal::ZERO)
    }

    fn minor_digits(&self, currency: Option<&str>) -> u32 {
        let stated = self.str(Role::MinorUnit).and_then(|text| match text.parse::<u32>().ok()? {
            // Some feeds give the divisor, such as 100, in place of the number of digits.
            divisor @ 10.. => Some(divisor.ilog10()),
            digits => Some(digits),
        });
        let lacks_cents = |code| !self.map.always_has_cents && WITHOUT_CENTS.contains(&code);
        match self.map.mapping.minor_digits {
            2 if stated.is_none() && currency.is_some_and(lacks_cents) => 0,
            digits => stated.unwrap_or(digits).min(MAX_MINOR_DIGITS),
        }
    }

    /// The amount, unless it names another currency than the price has.
    fn in_currency(&mut self, amount: Option<Amount>, role: Role, currency: Option<&str>) -> Option<Decimal> {
        let amount = amount?;
        let (found, value) = self.first(role)?;
        let attached = || currency_code(self.tree.text_of(currency_of(self.tree, found.value))?);
        if amount.currency.or_else(attached).zip(currency).is_some_and(|(own, other)| own != other) {
            let name = found.name_or_role(self.map, self.tree, role);
            self.log.add(ProblemKind::OtherCurrency, name, self.tree.text_of(value), || None);
            return None;
        }
        Some(amount.number)
    }

    /// The price after its discount. It is unclear if the discount could be an amount or a percentage.
    fn discounted(&mut self, price: Decimal) -> Result<Option<Decimal>, Unclear> {
        for role in [Role::DiscountAmount, Role::DiscountPercent, Role::Discount] {
            let Some((found, value)) = self.first(role) else { continue };
            let text = self.tree.text_of(value).unwrap_or_default();
            let amount = self.format.read_text(text.trim_matches(['%', '-', ' ']), self.format.decimal).ok();
            let Some(Amount { number, currency }) = amount.filter(|it| !it.number.is_zero()) else {
                continue;
            };
            let mode = self.str(Role::DiscountMode).map(crate::words::Name::new);
            let is_percent = match role {
                // A badge such as `-20%` usually stands beside a price that is already reduced.
                Role::Discount if text.starts_with('-') && text.contains('%') => None,
                _ if text.contains('%') => Some(true),
                _ if currency.is_some() => Some(false),
                // A number below 1, such as 0.2, may mean 0.2% or 20%.
                Role::DiscountPercent => (number >= Decimal::ONE).then_some(true),
                _ if mode.as_ref().is_some_and(|mode| mode.has("percent")) => Some(true),
                Role::DiscountAmount => Some(false),
                _ if self.map.dialect.value("discounts_are_amounts").is_some() => Some(false),
                _ => mode.filter(|mode| mode.has("amount")).map(|_| false),
            };
            let rest = || (Decimal::ONE - number / Decimal::ONE_HUNDRED).checked_mul(price);
            return match is_percent {
                Some(true) => {
                    Ok(rest().map(|it| it.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero)))
                }
                Some(false) => Ok(price.checked_sub(number)),
                None => {
                    let name = found.name(self.map, self.tree);
                    self.log.add(ProblemKind::AmbiguousNumber, name, Some(text), || {
                        let ignore = self.shape.also_ignoring(name);
                        Some(hint!("it is unclear how the discount applies; set {ignore} if the price includes it, or give `fields.sale_price` a rule", ignore))
                    });
                    Err(Unclear)
                }
            };
        }
        Ok(None)
    }

    /// The dates of the sale, if it runs now. The map is told when that changes.
    fn running_sale(&mut self) -> Option<[Option<Time>; 2]> {
        self.take_rule("sale_starts", Role::SaleStarts);
        self.take_rule("sale_ends", Role::SaleEnds);
        let format = self.map.date_format;
        let mut dates = [None; 2];
        for role in [Role::SaleDates, Role::SaleStarts, Role::SaleEnds] {
            let Some((found, value)) = self.first(role) else { continue };
            let text = self.tree.text_of(value).unwrap_or_default();
            let read = match role {
                Role::SaleDates => format.range(text),
                Role::SaleStarts => format.time(text, Edge::Start).map(|start| [start, dates[1]]),
                _ => format.time(text, Edge::End).map(|end| [dates[0], end]),
            };
            let Ok(read) = read else {
                let name = found.name_or_role(self.map, self.tree, role);
                let hint = || {
                    let fix = self.shape.also_ignoring(name);
                    Some(hint!("the sale is left out; to send it whatever its dates, set {fix}", fix))
                };
                self.log.add(ProblemKind::UnknownValue, name, Some(text), hint);
                return None;
            };
            dates = read;
        }
        self.map.is_within(dates).then_some(dates)
    }

    /// `source` is the feed's own price, which may name the currency even if a rule gives the price.
    fn currency(&mut self, of_price: Option<&'static str>, source: Option<Value>) -> Option<&'static str> {
        let is_ruled = self.take_rule("currency", Role::Currency);
        let beside = source
            .filter(|_| self.rule("price").is_some())
            .and_then(|it| self.format.read(self.tree, scalar(self.tree, it))?.ok()?.currency);
        if let Some(code) = of_price.or(beside).filter(|_| !is_ruled) {
            return Some(code);
        }
        let attached =
            source.filter(|_| !is_ruled).map_or(Value::Empty, |price| currency_of(self.tree, price));
        let of_name = self.map.mapping.currency.as_deref().filter(|_| !is_ruled);
        let of_dialect = || self.map.dialect.value("only_currency").filter(|_| !is_ruled);
        let found = self.first(Role::Currency).and_then(|(_, value)| self.tree.text_of(value));
        let text = self.tree.text_of(attached).or(of_name).or(found).or_else(of_dialect)?;
        if let Some(code) = currency_code(text) {
            return Some(code);
        }
        self.log.add(ProblemKind::UnknownValue, "currency", Some(text), || {
            let fix = Fix::rule("currency", json!({"value": "EUR"}));
            Some(hint!("if it is always the same, set it, as in {fix}", fix))
        });
        None
    }
}
