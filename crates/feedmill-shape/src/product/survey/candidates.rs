//! Ranks a sample's fields for each role: a dialect's names first, then the common ones, then any by their words.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::leaves::{Leaf, Leaves};
use crate::product::dialect::Dialect;
use crate::product::stock::{AVAILABILITIES, CONDITIONS, is_draft, meaning};
use crate::rules::shape::Shape;
use crate::text::number::canonical;
use crate::words::{LIKELY, Name, Role, fits};

/// The score of a dialect's first name. No name gets that by its words.
const OWN_SCORE: i32 = 1000;
/// The score of a common name that says nothing by its words.
const LISTED_SCORE: i32 = 60;
/// The least score of a title or a price, without which there is no product.
const LAST_RESORT: i32 = 30;
/// A longer text is no title, unless its name says so.
const MAX_TITLE_BYTES: usize = 150;

/// The paths of the fields that give each role, best first.
pub type Sources = BTreeMap<Role, Vec<String>>;

/// A field of the sample, and what its name says.
pub struct Known<'a> {
    pub leaf: &'a Leaf,
    pub name: Name,
    listed: Vec<(Role, usize)>,
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub field: &'a Known<'a>,
    pub score: i32,
    /// Its place among the names that `dialects.txt` lists for the role.
    pub rank: Option<usize>,
}

pub fn know<'a>(leaves: &'a Leaves, dialect: &Dialect, shape: &Shape) -> Vec<Known<'a>> {
    let known = |leaf: &'a Leaf| {
        let listed = if leaf.depth == 0 { dialect.roles(&leaf.path) } else { Vec::new() };
        let mut name = Name::new(&leaf.label);
        // The element around a stated name, such as `param`, says nothing unless it is about prices.
        if let Some((holder, stated)) = leaf.label.split_once('/').filter(|_| leaf.path.contains('='))
            && ["property", "additional"].iter().any(|it| Name::new(holder).has(it))
                | holder.ends_with("attributes")
        {
            name = Name::new(&format!("/{stated}"));
        }
        Known { leaf, name, listed }
    };
    let is_wanted = |leaf: &&Leaf| !shape.ignores(&leaf.path) && !dialect.ignores(&leaf.path);
    leaves.all.iter().filter(is_wanted).map(known).collect()
}

/// The fields that may give a role, best first.
pub fn rank<'a>(fields: &'a [Known<'a>], dialect: &Dialect, role: Role) -> Vec<Candidate<'a>> {
    let candidate = |field: &'a Known<'a>| {
        let rank = field.listed.iter().find(|(own, _)| *own == role).map(|(_, rank)| *rank);
        let by_words = field.name.score(role);
        let score = match rank {
            Some(rank) if Dialect::is_own_rank(rank) => OWN_SCORE - rank as i32,
            Some(_) if field.leaf.has_members && field.leaf.values.is_empty() && !takes_objects(role) => {
                return None;
            }
            // An item that states its kind, as `<price type="retail">` does, beats the first of the list.
            Some(_) if role.is_price() && field.leaf.is_repeated => LIKELY,
            Some(_) => by_words.unwrap_or(LISTED_SCORE) + 2,
            None if !dialect.takes_words(role) || field.is_claimed() => return None,
            None => field.confirmed(role, by_words)?,
        };
        Some(Candidate { field, score, rank })
    };
    let mut found: Vec<_> = fields.iter().filter_map(candidate).collect();
    found.sort_by_key(|it| {
        let leaf = it.field.leaf;
        let is_by_rank = role.has_fallbacks();
        let is_void = !leaf.is_filled
            || role == Role::Price
                && it.field.numbers().all(|it| it.is_zero())
                && it.field.numbers().next().is_some();
        let is_void = is_void && !(is_by_rank && it.rank.is_some());
        let rank = it.rank.unwrap_or(usize::MAX);
        (
            is_void,
            if is_by_rank { rank } else { 0 },
            -it.score,
            rank,
            !leaf.path.starts_with("g:"),
            &leaf.path,
        )
    });
    found
}

fn takes_objects(role: Role) -> bool {
    matches!(role, Role::Shipping | Role::Attributes | Role::Images)
}

pub fn number(text: &str) -> Option<Decimal> {
    canonical(text, None).or_else(|_| canonical(text, Some('.'))).ok()?.parse().ok()
}

impl Candidate<'_> {
    pub fn is_own(&self) -> bool {
        self.rank.is_some_and(Dialect::is_own_rank)
    }

    pub fn path(&self) -> String {
        self.field.leaf.path.clone()
    }
}

impl Known<'_> {
    pub fn numbers(&self) -> impl Iterator<Item = Decimal> {
        self.leaf.values.iter().filter_map(|text| number(text))
    }

    /// Whether the dialect has its own use for the field.
    pub fn is_claimed(&self) -> bool {
        self.listed.iter().any(|(_, rank)| Dialect::is_own_rank(*rank))
    }

    /// Whether most values are known words that mean one of these.
    fn means(&self, meanings: &[&str], counts: impl Fn(&str) -> bool) -> bool {
        let is_meant = |text: &&String| {
            counts(text) && meaning(Dialect::common(), text).is_some_and(|it| meanings.contains(&it))
        };
        2 * self.leaf.values.iter().filter(is_meant).count() > self.leaf.values.len()
    }

    /// The score of a field that is not listed, if its values bear its name out.
    fn confirmed(&self, role: Role, by_words: Option<i32>) -> Option<i32> {
        let leaf = self.leaf;
        // A name may be a whole phrase, and these three matter too much to be left out for that.
        let is_named = match role {
            Role::Title => ["name", "title", "description"].iter().any(|it| self.name.has(it)),
            Role::Price => self.name.has("price"),
            Role::Availability => self.name.has("available"),
            _ => false,
        };
        let last_resort = (is_named && (leaf.depth == 0 || role == Role::Price) && self.name.may_be(role))
            .then_some(LAST_RESORT);
        let score = by_words.max(last_resort).or_else(|| self.by_values(role))?;
        let least =
            if matches!(role, Role::Title | Role::Price | Role::Availability) { LAST_RESORT } else { LIKELY };
        let has_values = !leaf.values.is_empty();
        let is_void = leaf.is_filled && !has_values && !takes_objects(role);
        // A sale must not run for ever because its dates are in a form that is not known.
        let may_be_date = matches!(role, Role::SaleStarts | Role::SaleEnds)
            && leaf.values.iter().any(|it| it.len() > 4 && it.contains(char::is_numeric));
        if score < least || is_void || !may_be_date && !fits(role, &leaf.texts()) {
            return None;
        }
        let is_flag = |text: &str| matches!(text, "0" | "1");
        let is_borne_out = match role {
            // Whole numbers under a name such as `sale` may be percentages.
            Role::SalePrice if !self.name.has("price") && !self.name.has("sellprice") => {
                leaf.values.iter().any(|it| it.parse::<u8>().is_err())
                    && !leaf.values.iter().any(|it| it.contains('%'))
            }
            // Nothing shows which item of a list is the price, and a field with only 0 and 1 is a flag.
            _ if role.is_price() => {
                !leaf.is_repeated && !leaf.values.iter().all(|it| is_flag(it)) | !has_values
            }
            Role::Title if score < LIKELY => {
                leaf.values.iter().any(|it| it.contains(' ') || !it.contains(char::is_numeric))
                    && 2 * leaf.values.iter().filter(|it| it.len() > MAX_TITLE_BYTES).count()
                        < leaf.values.len()
                    && !leaf.is_repeated
            }
            Role::Title | Role::Description | Role::Link => !leaf.is_repeated,
            Role::Availability if score < LIKELY => {
                let is_word = |text: &str| self.name.has("available") && text.contains(char::is_alphabetic);
                self.means(&AVAILABILITIES, |text| is_phrase(text) || is_word(text))
            }
            // Other numbers are counts, or codes.
            Role::Availability if self.numbers().next().is_some() => {
                self.name.has("available") && leaf.values.iter().all(|it| is_flag(it) || number(it).is_none())
            }
            Role::Availability => {
                self.means(&AVAILABILITIES, |_| true) || score >= 70 && !fits(Role::SaleDates, &leaf.texts())
            }
            Role::Quantity if self.name.has("stock") => has_values,
            // The amount in a pack has a unit.
            Role::Quantity => {
                has_values
                    && leaf.values.iter().all(|it| !it.contains(char::is_alphabetic))
                    && (self.name.has("quantity") || !leaf.values.iter().all(|it| is_flag(it)))
                    && (self.name.has("available") || leaf.depth == 0 || !leaf.is_repeated)
            }
            Role::Condition => self.means(&CONDITIONS, |_| true),
            // A column that would hide every product more likely means something else.
            Role::Published => !leaf.is_repeated && leaf.values.iter().any(|it| !is_draft(it, true)),
            Role::Hidden => leaf.depth == 0 && leaf.values.iter().any(|it| is_draft(it, true)),
            Role::Status => leaf.depth == 0,
            Role::Attributes => leaf.has_members,
            _ => true,
        };
        is_borne_out.then_some(score)
    }

    /// Some values say what they are under a name that says nothing.
    fn by_values(&self, role: Role) -> Option<i32> {
        let is_plain = match role {
            _ if self.leaf.values.is_empty() || self.leaf.depth > 1 || !self.name.is_unknown() => false,
            Role::Image => self.leaf.values.iter().all(|it| crate::words::has_image_ending(it)),
            // A number of days may be about anything.
            Role::Availability => {
                self.means(&AVAILABILITIES, |it| is_phrase(it) && !it.contains(char::is_numeric))
            }
            _ => false,
        };
        is_plain.then_some(LIKELY)
    }
}

/// Whether a value says more than yes or no.
fn is_phrase(text: &str) -> bool {
    text.contains(char::is_alphabetic) && (text.len() > 5 || text.eq_ignore_ascii_case("sold"))
}
