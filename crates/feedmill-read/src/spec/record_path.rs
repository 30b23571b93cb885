//! Which elements or JSON values a `record` setting names.

use feedmill_model::Paths;
use feedmill_shape::{eq_ignore_case, split_prefix};

/// The step that matches any name.
pub const ANY: &str = "*";

/// One path: `offer` anywhere, `offers/offer` anywhere, or `/shop/offers/offer` from the root.
#[derive(Clone, Debug)]
pub struct RecordPath {
    steps: Vec<String>,
    is_rooted: bool,
    /// Whether letter case and namespace prefixes are disregarded.
    is_loose: bool,
}

impl RecordPath {
    pub fn new(path: &str, is_loose: bool) -> RecordPath {
        let path = path.trim();
        let steps = path.split('/').filter(|step| !step.is_empty()).map(str::to_owned).collect();
        RecordPath { steps, is_rooted: path.starts_with('/') && !path.starts_with("//"), is_loose }
    }

    fn is_same(&self, step: &str, name: &str) -> bool {
        step == name
            || step == ANY
            || self.is_loose && eq_ignore_case(split_prefix(step).1, split_prefix(name).1)
    }

    /// Whether the last step is this very name.
    #[inline]
    pub fn ends_with(&self, name: &[u8]) -> bool {
        self.steps.last().is_some_and(|step| {
            step.as_bytes() == name
                || self.is_loose && step != ANY && self.is_same(step, &String::from_utf8_lossy(name))
        })
    }

    pub fn ends_with_any(&self) -> bool {
        self.steps.last().is_some_and(|step| step == ANY)
    }

    /// Whether an element of this name, inside the `open` ones, is a record.
    #[inline]
    pub fn matches(&self, open: &[String], name: &[u8]) -> bool {
        let parents = self.steps.len().saturating_sub(1);
        let fits = if self.is_rooted { open.len() == parents } else { open.len() >= parents };
        let mut pairs = self.steps[..parents].iter().rev().zip(open.iter().rev());
        (self.ends_with(name) || self.ends_with_any())
            && fits
            && pairs.all(|(step, name)| self.is_same(step, name))
    }

    /// Whether the JSON value under these names holds the records. The path starts at the root even without a
    /// leading slash, a last `*` stands for the value's members, and names may themselves contain slashes.
    pub fn leads_to<'a>(&self, names: impl Iterator<Item = &'a str>) -> bool {
        let mut names = names.flat_map(|name| name.split('/')).filter(|name| !name.is_empty());
        let steps = &self.steps[..self.steps.len() - usize::from(self.ends_with_any())];
        steps.iter().all(|step| names.next().is_some_and(|name| self.is_same(step, name)))
            && names.next().is_none()
    }

    /// Whether both can name the same records, as `offer` and `offers/offer` do.
    fn agrees_with(&self, other: &RecordPath) -> bool {
        let named = |path: &RecordPath| path.steps.len() - usize::from(path.ends_with_any());
        let own = &self.steps[..named(self)];
        let others = &other.steps[..named(other)];
        let mut pairs = own.iter().rev().zip(others.iter().rev());
        own.is_empty() == others.is_empty()
            && pairs.all(|(a, b)| eq_ignore_case(split_prefix(a).1, split_prefix(b).1))
    }
}

/// Whether two settings name the same records, in any order.
pub fn agree(a: &Paths, b: &Paths) -> bool {
    let covers = |a: &Paths, b: &Paths| {
        let is_in_b =
            |path: RecordPath| b.0.iter().any(|other| path.agrees_with(&RecordPath::new(other, false)));
        a.0.iter().map(|path| RecordPath::new(path, false)).all(is_in_b)
    };
    covers(a, b) && covers(b, a)
}

/// Whether a path starts with the items or members of a JSON document.
pub fn starts_with_any(paths: &Paths) -> bool {
    paths.0.iter().any(|path| path.trim_start_matches([' ', '/']).starts_with("*/"))
}
