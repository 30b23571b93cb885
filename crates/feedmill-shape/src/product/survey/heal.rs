//! Decides what stays of a stored mapping when a feed is surveyed again.

use feedmill_model::Mapping;

use crate::rules::shape::Shape;
use crate::words::Role;

/// How a stored source stands in the new sample.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Gone,
    Outdone,
    Good,
}

/// The fresh mapping, with each stored source that has not lost its place.
pub fn merge(stored: &Mapping, mut fresh: Mapping, standing: impl Fn(Role, &str) -> Standing) -> Mapping {
    let is_by_settings = stored.rules != fresh.rules && stored.outline.is_some();
    if stored.dialect != fresh.dialect && !is_by_settings {
        return fresh;
    }
    for role in Role::ALL {
        let Some(old) = stored.sources.get(role.name()).filter(|old| !old.is_empty()) else { continue };
        let new = fresh.sources.remove(role.name()).unwrap_or_default();
        let keeps_place = |source: &String| match standing(*role, source) {
            Standing::Gone => false,
            Standing::Outdone => role.has_fallbacks() || !is_comparable(stored, &fresh),
            Standing::Good => true,
        };
        let stays = new.is_empty() || old.iter().any(keeps_place);
        if *role == Role::Price && stays && old.first() != new.first() {
            fresh.currency = stored.currency.clone();
            fresh.minor_digits = stored.minor_digits;
        }
        let more = new.iter().filter(|it| role.has_fallbacks() && !old.contains(it));
        let sources = if stays { old.iter().chain(more).cloned().collect() } else { new };
        fresh.sources.insert(role.name().to_owned(), sources);
    }
    // One field cannot be both the price and what it is compared with.
    if let Some(price) = fresh.sources.get(Role::Price.name()).and_then(|it| it.first()).cloned() {
        fresh.sources.retain(|role, sources| {
            ![Role::SalePrice, Role::WasPrice].iter().any(|it| it.name() == role) || sources[0] != price
        });
    }
    fresh
}

/// Whether the feed alone explains how two mappings differ, and no upgrade or change of settings does.
fn is_comparable(old: &Mapping, new: &Mapping) -> bool {
    old.rules == new.rules && old.outline.is_some()
}

impl Shape {
    /// The product's fields that the feed now gives from another source.
    pub fn remapped_fields(&self, old: &Mapping, new: &Mapping) -> Vec<&'static str> {
        if old.sources == new.sources {
            return Vec::new();
        }
        let source = |mapping: &Mapping, role: Role| mapping.sources.get(role.name())?.first().cloned();
        let has_moved = |role: &&Role| source(old, **role).is_some_and(|it| source(new, **role) != Some(it));
        let moved = Role::ALL.iter().filter(has_moved).filter(|_| is_comparable(old, new));
        let mut fields: Vec<_> = moved.flat_map(|role| role.fields()).collect();
        fields.retain(|field| self.rules.iter().all(|rule| rule.name != *field));
        fields.sort_unstable();
        fields.dedup();
        fields
    }
}
