//! Looks among the fields that a mapping does not use for those that a hint should name.

use std::collections::BTreeMap;

use feedmill_model::Mapping;

use super::candidates::Known;
use crate::rules::shape::Shape;
use crate::words::{Name, Role, fits, has_image_ending};

/// The most fields that a hint names.
const MAX_NAMED: usize = 6;

/// Notes the fields that may be what the mapping lacks.
pub fn note_leftovers(fields: &[Known], shape: &Shape, mapping: &mut Mapping) {
    let lacks = |roles: &[Role], rules: &[&str]| {
        !roles.iter().any(|role| mapping.sources.contains_key(role.name()))
            && !rules.iter().any(|it| shape.has_rule(it))
    };
    let is_used =
        |path: &str| mapping.sources.values().flatten().any(|it| it.trim_start_matches("../") == path);
    let unused = || {
        fields.iter().filter(|it| !it.leaf.values.is_empty() && !it.is_claimed() && !is_used(&it.leaf.path))
    };
    let has_any = |name: &Name, concepts: &[&str]| concepts.iter().any(|it| name.has(it));
    let mut unmapped = BTreeMap::new();
    let stocks = [Role::Availability, Role::Quantity, Role::Stocks, Role::SoldOut, Role::Tracker];
    if lacks(&stocks, &["availability", "quantity"]) {
        let unrelated = [
            "other", "least", "most", "track", "date", "code", "id", "sku", "number", "name", "start",
            "size", "color", "currency",
        ];
        let is_stock =
            |it: &&Known| has_any(&it.name, &["stock", "available"]) && !has_any(&it.name, &unrelated);
        unmapped.extend(unused().find(is_stock).map(|it| {
            let field = if fits(Role::Quantity, &it.leaf.texts()) { "quantity" } else { "availability" };
            (field.to_owned(), it.leaf.path.clone())
        }));
    }
    if lacks(&[Role::Image, Role::Images], &["image_link"]) {
        let is_image = |it: &&Known| {
            fits(Role::Image, &it.leaf.texts())
                && (it.name.has("image") || has_image_ending(&it.leaf.values[0]))
                && !has_any(&it.name, &["other", "brand", "maker", "category", "supplier"])
        };
        unmapped.extend(unused().find(is_image).map(|it| ("image_link".to_owned(), it.leaf.path.clone())));
    }
    let mut likely = BTreeMap::new();
    for (role, concepts) in
        [(Role::Title, ["name", "title", "description"]), (Role::Price, ["price", "sellprice", "amount"])]
    {
        if lacks(&[role], &[role.name()]) {
            let mut found: Vec<_> = fields
                .iter()
                .filter(|it| !it.leaf.values.is_empty() && fits(role, &it.leaf.texts()))
                .collect();
            found.sort_by_key(|it| {
                let is_id = it.name.score(Role::Id).is_some() || is_used(&it.leaf.path);
                let is_typical = it
                    .leaf
                    .values
                    .iter()
                    .any(|it| it.contains(if role == Role::Title { &[' '][..] } else { &['.', ','] }));
                (!has_any(&it.name, &concepts), is_id, it.name.has("cost"), !is_typical)
            });
            let named = found.iter().take(MAX_NAMED).map(|it| (it.leaf.path.clone(), it.leaf.shown()));
            likely.insert(role.name().to_owned(), named.collect());
        }
    }
    mapping.unmapped = unmapped;
    mapping.candidates = likely;
}
