//! What a shop's words for an availability or a condition mean.

use std::collections::HashMap;

use super::dialect::{Dialect, fold_value};
use crate::record::names::fold;

pub const IN_STOCK: &str = "in_stock";
pub const OUT_OF_STOCK: &str = "out_of_stock";
pub const PREORDER: &str = "preorder";
pub const BACKORDER: &str = "backorder";

/// The availabilities, from the one that a buyer likes best.
pub const AVAILABILITIES: [&str; 4] = [IN_STOCK, BACKORDER, PREORDER, OUT_OF_STOCK];
pub const CONDITIONS: [&str; 3] = ["new", "refurbished", "used"];

/// A product that leaves within this many days is in stock.
const MAX_STOCK_DAYS: u32 = 3;
const MAX_TEXT_BYTES: usize = 200;
const MAX_REMEMBERED: usize = 1000;

/// Remembers what each text has meant, since a feed has few and folding them is slow.
#[derive(Default)]
pub struct Meanings {
    dialect: &'static str,
    known: HashMap<String, Option<&'static str>>,
}

impl Meanings {
    /// The meaning of a text. It is empty if the text is known to mean nothing.
    pub fn of(&mut self, dialect: &'static Dialect, text: &str) -> Option<&'static str> {
        if std::mem::replace(&mut self.dialect, dialect.name) != dialect.name
            || self.known.len() > MAX_REMEMBERED
        {
            self.known.clear();
        }
        match self.known.get(text) {
            Some(known) => *known,
            None if text.len() > MAX_TEXT_BYTES => None,
            None => *self.known.entry(text.to_owned()).or_insert(meaning(dialect, text)),
        }
    }
}

pub fn meaning(dialect: &Dialect, text: &str) -> Option<&'static str> {
    let folded = fold_value(text);
    let common = Dialect::common();
    // A count may have a bound, as in `>10` or `50+`.
    let count =
        text.trim_matches(['>', '+', '=', ' ']).replace(',', ".").parse::<rust_decimal::Decimal>().ok();
    let is_date = text.len() >= 10 && text.starts_with("20") && text.as_bytes()[4] == b'-';
    match (count, dialect.value("counts_days").is_some()) {
        _ if !dialect.is_common() && dialect.meaning(&folded).is_some() => dialect.meaning(&folded),
        (Some(days), true) => Some(if days.is_zero() { IN_STOCK } else { BACKORDER }),
        (None, true) if is_date => Some(PREORDER),
        (Some(count), false) => {
            Some(if count.is_sign_positive() && !count.is_zero() { IN_STOCK } else { OUT_OF_STOCK })
        }
        (None, _) => common.meaning(&folded).or_else(|| counted(text)).or_else(|| delivery_time(text)),
    }
}

/// Whether a flag is set.
pub fn is_yes(text: &str) -> Option<bool> {
    match text {
        "1" | "true" | "TRUE" => Some(true),
        "0" | "false" | "FALSE" | "deny" | "none" => Some(false),
        _ if text.eq_ignore_ascii_case("continue") => Some(true),
        _ if text.len() > MAX_TEXT_BYTES => None,
        _ => Some(Dialect::common().meaning(&fold_value(text))?)
            .filter(|it| !it.is_empty())
            .map(|it| it == IN_STOCK),
    }
}

/// Whether a status hides a product. One that `is_flag` does so by saying no, too.
pub fn is_draft(text: &str, is_flag: bool) -> bool {
    match text {
        "1" | "true" | "TRUE" | "active" | "publish" => false,
        _ if text.len() > MAX_TEXT_BYTES => false,
        _ => {
            is_flag && (text == "-1" || is_yes(text) == Some(false))
                || Dialect::common().meaning(&fold_value(text)) == Some("draft")
        }
    }
}

/// Reads a text such as `5 in stock` or `Skladem (> 5 ks)`.
fn counted(text: &str) -> Option<&'static str> {
    let count: u64 = text.split(|c: char| !c.is_ascii_digit()).find_map(|number| number.parse().ok())?;
    let common = Dialect::common();
    let words = text.split(|c: char| !c.is_alphabetic()).map(fold);
    let words: Vec<_> =
        words.filter(|word| !word.is_empty() && !common.list("pieces").contains(&word.as_str())).collect();
    let is_in_stock = |words: &[String]| common.meaning(&words.concat()) == Some(IN_STOCK);
    let says_so = is_in_stock(&words)
        || (1..words.len()).any(|at| is_in_stock(&words[..at]) && is_in_stock(&words[at..]));
    says_so.then_some(if count > 0 { IN_STOCK } else { OUT_OF_STOCK })
}

/// Reads a text such as `Delivery 1 to 3 days` or `2-3 Wochen`. One that also says that the product is sold out is
/// not read.
fn delivery_time(text: &str) -> Option<&'static str> {
    let common = Dialect::common();
    let words: Vec<_> =
        text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(fold).collect();
    let has =
        |key: &str| words.iter().any(|word| common.list(key).iter().any(|start| word.starts_with(start)));
    let phrases = (1..=3).flat_map(|length| words.windows(length)).map(<[String]>::concat);
    let mut said = phrases.filter(|phrase| phrase.len() > 4).filter_map(|phrase| common.meaning(&phrase));
    let most =
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<u32>().ok()).max()?;
    match (has("weeks"), has("days")) {
        _ if said.any(|meaning| meaning == OUT_OF_STOCK || meaning == PREORDER) => None,
        (false, true) if most <= MAX_STOCK_DAYS => Some(IN_STOCK),
        (false, false) => None,
        _ => Some(BACKORDER),
    }
}
