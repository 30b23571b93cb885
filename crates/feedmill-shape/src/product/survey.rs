//! Finds a feed's dialect and mapping from a sample of its records.

use std::collections::BTreeMap;

use feedmill_model::Mapping;

use super::dialect::{Dialect, Role};
use super::input::Input;
use super::map::Source;
use super::values::scalar;
use crate::expand::Expand;
use crate::names::fold;
use crate::number::shown_decimal;
use crate::shape::Shape;
use crate::tree::{Tree, Value};
use crate::units::{Unit, unit};

const MAX_NAMES: usize = 5000;

/// A sample of a feed's records, as they are after `expand`.
pub struct Survey<'a> {
    /// The tree that holds the records.
    pub tree: &'a mut Tree,
    /// The records.
    pub records: Vec<Input<'a>>,
    /// A table's columns, which count even if the sample has nothing in them.
    pub columns: &'a [String],
}

impl Survey<'_> {
    /// Chooses the dialect, and the source of each value that the sample has.
    pub fn mapping(mut self, shape: &Shape) -> Mapping {
        let mut folded: Vec<_> = self.names(shape).into_keys().map(|name| fold(&name)).collect();
        folded.extend(shape.expand.iter().map(|expand| fold(expand.field().name())));
        let has_signs =
            |dialect: &&Dialect| dialect.list("signs").iter().all(|sign| folded.contains(&fold(sign)));
        let dialect = Dialect::all().iter().find(has_signs).unwrap_or(Dialect::common());
        self.look_into_variants(dialect);
        let mut mapping = Mapping {
            rules: shape.mapping_rules.clone(),
            dialect: dialect.name.to_owned(),
            ..Mapping::default()
        };
        let names = self.names(shape);
        for role in Role::ALL {
            let sources = self.sources(dialect, *role, &names, &mut mapping.currency);
            mapping.sources.extend((!sources.is_empty()).then(|| (role.name().to_owned(), sources)));
        }
        mapping.decimal = self.decimal(&mapping).or_else(|| dialect.value("decimal")?.chars().next());
        mapping
    }

    /// Each name at the top of the records, and whether any record has a value under it.
    fn names(&self, shape: &Shape) -> BTreeMap<String, bool> {
        let mut names: BTreeMap<_, _> =
            self.columns.iter().take(MAX_NAMES).map(|name| (name.clone(), false)).collect();
        for (name, _) in self.records.iter().flat_map(|input| self.tree.fields(input.record)) {
            match names.get_mut(name) {
                Some(is_filled) => *is_filled = true,
                None => _ = (names.len() < MAX_NAMES).then(|| names.insert(name.to_owned(), true)),
            }
        }
        names.retain(|name, _| !shape.ignores(name));
        names
    }

    /// Some dialects keep the prices in the variants, even if the feed is not expanded.
    fn look_into_variants(&mut self, dialect: &Dialect) {
        let Some(variants) = dialect.value("variants").map(Expand::new) else { return };
        for input in &mut self.records {
            let list = variants.field().get(self.tree, input.record);
            if let Some(first) = { self.tree.items(list).next() } {
                input.record = self.tree.overlay(input.record, first);
            }
        }
    }

    fn sources(
        &mut self,
        dialect: &Dialect,
        role: Role,
        names: &BTreeMap<String, bool>,
        currency: &mut Option<String>,
    ) -> Vec<String> {
        // Each candidate: whether it is empty, its rank, whether it lacks Google's prefix, its name and its currency.
        let mut found = Vec::new();
        for (name, is_filled) in names {
            let (stem, code) = split_currency(name)
                .filter(|_| matches!(role, Role::Price | Role::SalePrice | Role::WasPrice))
                .unzip();
            let rank =
                |name| dialect.roles(name).into_iter().find(|(own, _)| *own == role).map(|(_, rank)| rank);
            if let Some(rank) = rank(name).or_else(|| rank(stem?)) {
                found.push((
                    !is_filled && !role.has_fallbacks(),
                    rank,
                    code.is_some(),
                    !name.starts_with("g:"),
                    name.clone(),
                    code.flatten(),
                ));
            }
        }
        for (rank, path) in dialect.paths(role) {
            let source = Source::new(path);
            let is_filled = self.records.iter().any(|input| source.is_in(self.tree, input));
            found.extend(
                (is_filled || Dialect::is_own_rank(rank))
                    .then(|| (false, rank, false, true, path.to_owned(), None)),
            );
        }
        found.sort();
        if role == Role::Price {
            *currency = found.first().and_then(|(.., code)| code.map(str::to_owned));
        }
        let is_kept = |(position, (_, rank, ..)): &(usize, (bool, usize, _, _, _, _))| {
            *position == 0 || role.has_fallbacks() || Dialect::is_own_rank(*rank)
        };
        found.into_iter().enumerate().filter(is_kept).map(|(_, (.., name, _))| name).collect()
    }

    /// The decimal separator, if the sample's prices show one and never the other.
    fn decimal(&mut self, mapping: &Mapping) -> Option<char> {
        let source = Source::new(mapping.sources.get(Role::Price.name())?.first()?);
        let mut shown = self.records.iter().filter_map(|input| {
            let value = source.get(self.tree, input);
            let price = scalar(self.tree, value);
            self.tree.text_of(price).filter(|_| matches!(price, Value::Text(_))).and_then(shown_decimal)
        });
        let first = shown.next()?;
        shown.all(|other| other == first).then_some(first)
    }
}

/// Splits a name such as `Price (EUR)` or `preis_€` into its stem and its currency's code.
fn split_currency(name: &str) -> Option<(&str, Option<&'static str>)> {
    let (stem, last) = name.trim_end_matches([')', ']', ' ']).rsplit_once(['(', '[', ' ', '_', ',', '-'])?;
    let stem = stem.trim_end().trim_end_matches(" in").trim_end_matches(" en");
    if let Some(Unit::Currency(code)) = unit(last) { Some((stem, code)) } else { None }
}
