//! Reads `dialects.txt`.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use crate::record::names::fold;
use crate::words::Role;

pub struct Dialect {
    pub name: &'static str,
    lines: HashMap<&'static str, Vec<&'static str>>,
    /// It is built when it is first needed, since a feed uses two dialects at most.
    index: OnceLock<Index>,
}

#[derive(Default)]
struct Index {
    /// The roles of each plain name, folded, with its rank among that role's names.
    ranks: HashMap<String, Vec<(Role, usize)>>,
    /// The meaning of each value of an availability or a condition, folded.
    meanings: HashMap<String, &'static str>,
}

/// The keys that list values, and what those mean.
const MEANINGS: [(&str, &str); 9] = [
    ("draft", "draft"),
    ("unknown", ""),
    ("in_stock", "in_stock"),
    ("out_of_stock", "out_of_stock"),
    ("preorder_values", "preorder"),
    ("backorder", "backorder"),
    ("new", "new"),
    ("used", "used"),
    ("refurbished", "refurbished"),
];

/// The last one is the common dialect.
static DIALECTS: LazyLock<Vec<Dialect>> = LazyLock::new(|| {
    let mut dialects = Vec::<Dialect>::new();
    for line in include_str!("dialects.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if let Some(name) = line.strip_prefix('[') {
            dialects.push(Dialect {
                name: name.trim_end_matches(']'),
                lines: Default::default(),
                index: Default::default(),
            });
            continue;
        }
        let (key, values) = line.split_once(" =").expect("a line is a key and its values");
        let values = values.split('|').map(str::trim).filter(|value| !value.is_empty());
        dialects.last_mut().expect("a line is in a dialect").lines.entry(key).or_default().extend(values);
    }
    dialects
});

/// The rank of the first common name. Those of a dialect come before it.
const COMMON_RANK: usize = 100;

impl Dialect {
    pub fn all() -> &'static [Dialect] {
        &DIALECTS
    }

    pub fn common() -> &'static Dialect {
        &DIALECTS[DIALECTS.len() - 1]
    }

    pub fn named(name: &str) -> &'static Dialect {
        DIALECTS.iter().find(|dialect| dialect.name == name).unwrap_or(Dialect::common())
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| self.build_index())
    }

    fn build_index(&self) -> Index {
        let mut index = Index::default();
        let first = if self.is_common() { COMMON_RANK } else { 0 };
        for role in Role::ALL {
            let names = (first..).zip(self.lines.get(role.name()).into_iter().flatten());
            for (rank, name) in names.filter(|(_, name)| !is_path(name)) {
                index.ranks.entry(fold(name)).or_default().push((*role, rank));
            }
        }
        for (key, meaning) in MEANINGS {
            index
                .meanings
                .extend(self.lines.get(key).into_iter().flatten().map(|value| (fold_value(value), meaning)));
        }
        index
    }

    pub fn list(&self, key: &str) -> &[&'static str] {
        self.lines.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn value(&self, key: &str) -> Option<&'static str> {
        self.list(key).first().copied()
    }

    pub fn is_common(&self) -> bool {
        self.name == "common"
    }

    /// Whether the dialect has its own names for a role, or says that it has none.
    pub fn lists(&self, role: Role) -> bool {
        !self.is_common() && self.lines.contains_key(role.name())
    }

    /// Whether a role may be found by words. A platform's discounts are known, or else are not what they seem.
    pub fn takes_words(&self, role: Role) -> bool {
        let is_discount = role.is_discount() || role == Role::OnSale;
        self.is_common() || self.takes_common(role) && !is_discount
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.list("ignores").iter().any(|ignored| fold(ignored) == fold(name))
            && !self.index().ranks.contains_key(&fold(name))
    }

    fn takes_common(&self, role: Role) -> bool {
        !self.is_common() && self.lines.get(role.name()).is_none_or(|names| !names.is_empty())
    }

    /// The roles that a field of this name may have, each with the name's rank.
    pub fn roles(&self, name: &str) -> Vec<(Role, usize)> {
        let folded = fold(name);
        let own = self.index().ranks.get(&folded).map_or(&[][..], Vec::as_slice);
        if !own.is_empty() || self.ignores(name) {
            return own.to_vec();
        }
        let common = |folded: &str| Dialect::common().index().ranks.get(folded).cloned().unwrap_or_default();
        let mut roles = common(&folded);
        // Further images are often numbered, as in `image_2`.
        let stem = folded.trim_end_matches(|c: char| c.is_ascii_digit());
        if let Ok(number @ ..100) = folded[stem.len()..].parse::<usize>()
            && common(stem).iter().any(|(role, _)| matches!(role, Role::Image | Role::Images))
        {
            roles.push((Role::Images, 10 * COMMON_RANK + number));
        }
        roles.retain(|(role, _)| self.is_common() || self.takes_common(*role));
        roles
    }

    /// The paths that may give a role, each with its rank.
    pub fn paths(&self, role: Role) -> impl Iterator<Item = (usize, &'static str)> {
        let own = if self.is_common() { &[] } else { self.list(role.name()) };
        let common = if self.is_common() || self.takes_common(role) {
            Dialect::common().list(role.name())
        } else {
            &[]
        };
        let all = (0..).zip(own).chain((COMMON_RANK..).zip(common));
        all.map(|(rank, path)| (rank, *path)).filter(|(_, path)| is_path(path))
    }

    pub fn is_own_rank(rank: usize) -> bool {
        rank < COMMON_RANK
    }

    /// What a value of an availability or a condition means. It is empty if the value is known to mean nothing.
    pub fn meaning(&self, folded: &str) -> Option<&'static str> {
        self.index().meanings.get(folded).copied()
    }
}

/// Whether a name in the table is a path. A column's name may have a slash between spaces.
fn is_path(name: &str) -> bool {
    name.contains(['/', '[']) && !name.contains(" / ")
}

/// Like `fold`, but a minus sign stays, and only the end of a URL counts, as in `https://schema.org/InStock`.
pub fn fold_value(value: &str) -> String {
    match value.rsplit_once('/').filter(|(start, _)| start.contains("schema.org")) {
        Some((_, name)) => fold(name.trim_end_matches("Condition")),
        None if matches!(value, "+" | "-" | "!") => value.to_owned(),
        None if value.starts_with('-') => format!("-{}", fold(value)),
        None => fold(&value.replace(':', " ")),
    }
}
