//! Chooses the price, and the fields that qualify it.

use feedmill_model::{Code, Error, Fix, Mapping, hint};

use super::candidates::{Candidate, Sources, number};
use crate::product::dialect::Dialect;
use crate::words::{Name, Role};

/// A plain price beside the current one is the regular price if it has at least this score.
const PLAIN_SCORE: i32 = 60;

/// Makes the currency, the other amounts and the discounts agree with the chosen price.
pub fn settle(ranked: &[Vec<Candidate>], dialect: &Dialect, sources: &mut Sources, mapping: &mut Mapping) {
    mapping.minor_digits = dialect.value("minor_digits").and_then(|it| it.parse().ok()).unwrap_or(0);
    let prices = &ranked[Role::Price as usize];
    let Some(price) = prices.first().filter(|it| sources[&Role::Price].first() == Some(&it.field.leaf.path))
    else {
        return;
    };
    // Where each price has a currency of its own, that is named after it.
    let currencies = &ranked[Role::Currency as usize];
    if let Some(own) = currencies.iter().find(|it| it.field.leaf.path.starts_with(&price.field.leaf.path)) {
        sources.insert(Role::Currency, vec![own.path()]);
    }
    let name = &price.field.name;
    mapping.currency = name.currency().map(str::to_owned);
    mapping.minor_digits = mapping.minor_digits.max(minor_digits(name));
    for role in [Role::SalePrice, Role::WasPrice].into_iter().filter(|role| !dialect.lists(*role)) {
        let suits = |it: &Candidate| {
            it.field.leaf.path != price.field.leaf.path && is_comparable(name, &it.field.name)
        };
        let regular = || regular_beside(prices).filter(|_| role == Role::WasPrice && !price.is_own());
        let found = ranked[role as usize].iter().copied().find(suits).or_else(regular);
        sources.insert(role, found.iter().map(Candidate::path).collect());
    }
    // Beside a second price, or a final one, a discount only describes the difference.
    let has_second = [Role::SalePrice, Role::WasPrice].iter().any(|role| {
        ranked[*role as usize].iter().any(|it| it.field.leaf.is_filled && sources[role].contains(&it.path()))
            || *role == Role::WasPrice && !sources[role].is_empty()
    });
    let has_advised = prices.iter().skip(1).any(|it| it.field.name.has("advised"));
    if has_second || has_advised || name.has("current") {
        sources.retain(|role, _| !role.is_discount() || dialect.lists(*role));
    }
}

/// Fails if another field has as good a claim to be the price as the best one, and other values.
pub fn check_tie(prices: &[Candidate]) -> Result<(), Error> {
    let [best, others @ ..] = prices else { return Ok(()) };
    let is_tied = |other: &&Candidate| {
        let differs = |(own, its): (&str, &str)| {
            number(own) != number(its) && number(its).is_some_and(|it| !it.is_zero())
        };
        other.score == best.score
            && (other.rank.is_none() || best.rank.is_none())
            && best.field.leaf.beside(other.field.leaf).any(differs)
    };
    let Some(other) = others.iter().find(is_tied) else { return Ok(()) };
    let [one, another] = [best, other].map(|it| Fix::rule("price", it.path()));
    let [its_values, other_values] = [best, other].map(|it| it.field.leaf.shown());
    let hint = hint!("set {one} for {its_values}, or {another} for {other_values}", one, another);
    Err(Error::new(Code::NoProducts, "two fields could be the price").hint(hint))
}

/// By how many digits the amounts under this name are shifted, as those of `price_cents` are.
fn minor_digits(name: &Name) -> u32 {
    match () {
        () if name.has("micros") => 6,
        () if name.has("cents") => 2,
        () => 0,
    }
}

/// Whether two amounts can be compared: they have the same currency, unit and taxes as far as their names say.
fn is_comparable(price: &Name, other: &Name) -> bool {
    let is_net = |name: &Name| name.has("net") && !name.has("discount");
    other.currency().is_none_or(|code| price.currency() == Some(code))
        && minor_digits(price) == minor_digits(other)
        && (is_net(price) || !is_net(other))
        && !(is_net(price) && other.has("gross"))
}

/// The plain `price` that stands beside a `final_price` or a `selling_price`, if it is never lower.
fn regular_beside<'a>(prices: &[Candidate<'a>]) -> Option<Candidate<'a>> {
    let (best, others) = prices.split_first()?;
    let name = &best.field.name;
    let is_regular = |other: &&Candidate| {
        let its = &other.field.name;
        other.score >= PLAIN_SCORE
            && !its.has("selling")
            && !its.has("current")
            && is_comparable(name, its)
            && name.has("gross") == its.has("gross")
            && best.field.leaf.beside(other.field.leaf).all(|(now, was)| number(now) <= number(was))
    };
    others.iter().find(is_regular).copied().filter(|_| name.has("current") || name.has("selling"))
}
