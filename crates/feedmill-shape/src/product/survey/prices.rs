//! Chooses the price, and the fields that qualify it.

use feedmill_model::{Code, Error, Fix, hint};

use super::candidates::{Candidate, number};
use crate::words::Name;

/// A plain price beside the current one is the regular price if it has at least this score.
const PLAIN_SCORE: i32 = 60;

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
pub fn minor_digits(name: &Name) -> u32 {
    match () {
        () if name.has("micros") => 6,
        () if name.has("cents") => 2,
        () => 0,
    }
}

/// Whether two amounts can be compared: they have the same currency, unit and taxes as far as their names say.
pub fn is_comparable(price: &Name, other: &Name) -> bool {
    let is_net = |name: &Name| name.has("net") && !name.has("discount");
    other.currency().is_none_or(|code| price.currency() == Some(code))
        && minor_digits(price) == minor_digits(other)
        && (is_net(price) || !is_net(other))
        && !(is_net(price) && other.has("gross"))
}

/// The plain `price` that stands beside a `final_price` or a `selling_price`, if it is never lower.
pub fn regular_beside<'a>(prices: &[Candidate<'a>]) -> Option<Candidate<'a>> {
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
