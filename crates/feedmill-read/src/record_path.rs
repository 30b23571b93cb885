//! Which elements or arrays a `record` setting names.

use crate::names::{eq_ignore_case, split_prefix};

/// The `record` setting: `offer` anywhere, `offers/offer` anywhere, or `/shop/offers/offer` from the root.
#[derive(Clone, Debug)]
pub struct RecordPath {
    steps: Vec<String>,
    is_rooted: bool,
    /// Whether letter case and namespace prefixes are disregarded.
    pub is_loose: bool,
}

impl RecordPath {
    pub fn new(path: &str) -> RecordPath {
        let path = path.trim();
        let steps = path.split('/').filter(|step| !step.is_empty()).map(str::to_owned).collect();
        RecordPath { steps, is_rooted: path.starts_with('/') && !path.starts_with("//"), is_loose: false }
    }

    fn is_same(&self, step: &str, name: &str) -> bool {
        step == name || self.is_loose && eq_ignore_case(split_prefix(step).1, split_prefix(name).1)
    }

    #[inline]
    pub fn ends_with(&self, name: &[u8]) -> bool {
        self.steps.last().is_some_and(|step| {
            step.as_bytes() == name || self.is_loose && self.is_same(step, &String::from_utf8_lossy(name))
        })
    }

    /// Whether an element of this name, inside the `open` ones, is a record.
    #[inline]
    pub fn matches(&self, open: &[String], name: &[u8]) -> bool {
        let parents = self.steps.len().saturating_sub(1);
        let fits = if self.is_rooted { open.len() == parents } else { open.len() >= parents };
        let mut pairs = self.steps[..parents].iter().rev().zip(open.iter().rev());
        self.ends_with(name) && fits && pairs.all(|(step, name)| self.is_same(step, name))
    }

    /// Like `matches`, but the path must start at the root even without a leading slash. JSON is matched
    /// this way, and its names may themselves contain slashes.
    pub fn is_whole(&self, parents: &[String], name: &str) -> bool {
        let steps = parents.iter().map(String::as_str).chain([name]).flat_map(|name| name.split('/'));
        let steps: Vec<_> = steps.filter(|step| !step.is_empty()).collect();
        steps.len() == self.steps.len()
            && self.steps.iter().zip(steps).all(|(step, name)| self.is_same(step, name))
    }

    /// Whether both can name the same records, as `offer` and `offers/offer` do.
    pub fn agrees_with(&self, other: &RecordPath) -> bool {
        self.steps
            .iter()
            .rev()
            .zip(other.steps.iter().rev())
            .all(|(a, b)| eq_ignore_case(split_prefix(a).1, split_prefix(b).1))
    }
}
