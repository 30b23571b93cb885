//! Finds a feed's dialect and mapping from a sample of its records.

mod candidates;
mod heal;
mod leaves;
mod leftovers;
mod prices;
mod samples;

use std::collections::HashSet;

use feedmill_model::{Error, Mapping};
use twox_hash::XxHash3_64;

use self::candidates::{Candidate, Known, Sources};
use self::heal::Standing;
use self::leaves::{Leaf, Leaves};
pub use self::samples::SampledField;
use super::dialect::Dialect;
use super::input::Input;
use super::map::MappedField;
use super::values::scalar;
use crate::record::names::fold;
use crate::record::tree::{Tree, Value};
use crate::rules::expand::{Expand, ROWS};
use crate::rules::shape::Shape;
use crate::text::number::shown_decimal;
use crate::words::{Name, Role};

/// The most sources that one value gets by their words.
const MAX_SOURCES: usize = 30;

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
    /// A hash of the names in the sample. While it stays the same for a feed's first records, so does its mapping.
    pub fn outline(&self) -> u32 {
        let records = self.records.iter().map(|input| input.record).filter(|_| self.columns.is_empty());
        let leaves = Leaves::of(self.tree, records, self.columns);
        leaves
            .all
            .iter()
            .fold(0, |sum, leaf| sum.wrapping_add(XxHash3_64::oneshot(leaf.path.as_bytes()) as u32))
    }

    /// Whether the sample's prices contradict the mapping's decimal separator.
    pub fn contradicts(&mut self, mapping: &Mapping) -> bool {
        mapping.decimal.is_some_and(|usual| self.separators(mapping).iter().any(|shown| *shown != usual))
    }

    /// Chooses the dialect, and the source of each value that the sample has. A `stored` source stays, unless it is
    /// gone or a better one has appeared.
    pub fn mapping(mut self, shape: &Shape, stored: Option<&Mapping>) -> Result<Mapping, Error> {
        let outer = self.leaves();
        let dialect = dialect_of(&outer, shape, stored);
        let rules = shape.mapping_rules.clone();
        let mut mapping = Mapping { rules, dialect: dialect.name.to_owned(), ..Mapping::default() };
        let outer_fields = candidates::know(&outer, dialect, shape);
        if dialect.value("variants").is_none() {
            mapping.variants = variants_of(&outer_fields, dialect);
        }
        let variants = mapping.variants.as_deref().or(dialect.value("variants"));
        let inner = variants.map(|list| self.look_into_variants(list));
        let inner_fields = inner.as_ref().map(|leaves| candidates::know(leaves, dialect, shape));
        let fields = inner_fields.as_ref().unwrap_or(&outer_fields);

        let mut ranked: Vec<_> =
            Role::ALL.iter().map(|role| candidates::rank(fields, dialect, *role)).collect();
        // The other amounts must suit the field that a rule takes the price from.
        let ruled = shape
            .rules
            .iter()
            .find(|rule| rule.name == "price")
            .and_then(|rule| rule.inputs().first().map(|it| it.name()));
        ranked[Role::Price as usize].sort_by_key(|it| Some(it.field.leaf.path.as_str()) != ruled);
        ranked[Role::Id as usize].clear();
        let mut sources: Sources = Role::ALL
            .iter()
            .map(|role| (*role, self.sources(dialect, *role, &ranked[*role as usize])))
            .collect();
        prices::settle(&ranked, dialect, &mut sources, &mut mapping);
        settle_others(&ranked, &mut sources);
        if mapping.variants.is_some() {
            prefer_the_products(&outer_fields, dialect, &mut sources);
        }
        sources.retain(|_, sources| !sources.is_empty());
        mapping.sources =
            sources.into_iter().map(|(role, sources)| (role.name().to_owned(), sources)).collect();
        if let Some(stored) = stored {
            let leaves = inner.as_ref().unwrap_or(&outer);
            let standing =
                |role: Role, source: &str| self.standing(shape, leaves, &ranked[role as usize], source);
            mapping = heal::merge(stored, mapping, standing);
        }
        let price = |mapping: &Mapping| mapping.sources.get(Role::Price.name()).cloned();
        let best = ranked[Role::Price as usize].first().map(Candidate::path);
        let is_ranked = price(&mapping).zip(best).is_some_and(|(chosen, best)| chosen[0].ends_with(&best));
        if is_ranked
            && !shape.has_rule("price")
            && stored.is_none_or(|stored| price(stored) != price(&mapping))
        {
            prices::check_tie(&ranked[Role::Price as usize])?;
        }
        if let Some(name) = ruled {
            mapping.currency = Name::new(name).currency().map(str::to_owned);
        }
        mapping.decimal = match self.separators(&mapping)[..] {
            [] => stored.and_then(|it| it.decimal).or_else(|| dialect.value("decimal")?.chars().next()),
            [only] => Some(only),
            _ => None,
        };
        leftovers::note_leftovers(fields, shape, &mut mapping);
        Ok(mapping)
    }

    fn leaves(&self) -> Leaves {
        Leaves::of(self.tree, self.records.iter().map(|input| input.record), self.columns)
    }

    /// Some feeds keep the prices or the stock in the variants, even if they are not expanded.
    fn look_into_variants(&mut self, list: &str) -> Leaves {
        let variants = Expand::new(list);
        for input in &mut self.records {
            let items = variants.field().get(self.tree, input.record);
            if let Some(first) = { self.tree.items(items).next() } {
                input.record = self.tree.overlay(input.record, first);
            }
        }
        let mut leaves = self.leaves();
        leaves.hide(list);
        leaves
    }

    fn has(&self, path: &str) -> bool {
        let source = MappedField::new(path);
        self.records.iter().any(|input| source.is_in(self.tree, input))
    }

    fn standing(&self, shape: &Shape, leaves: &Leaves, ranked: &[Candidate], source: &str) -> Standing {
        let own = ranked.iter().find(|it| it.field.leaf.path == source);
        match (own, ranked.first()) {
            _ if shape.ignores(source) => Standing::Gone,
            (Some(own), Some(best)) if best.score > own.score => Standing::Outdone,
            _ if leaves.get(source).is_some() || self.has(source) => Standing::Good,
            _ => Standing::Gone,
        }
    }

    /// The listed names and paths that the sample has for a role, or else the best by their words.
    fn sources(&self, dialect: &Dialect, role: Role, ranked: &[Candidate]) -> Vec<String> {
        let listed = ranked.iter().filter(|it| it.is_own() || it.rank.is_some() && role.has_fallbacks());
        // A platform's own column for an amount counts even if it is empty.
        let is_filled = listed.clone().any(|it| it.field.leaf.is_filled || role.is_price());
        let mut found: Vec<_> = listed
            .map(|it| (!it.field.leaf.is_filled && !role.has_fallbacks(), it.rank, it.path()))
            .collect();
        let mut has_path = false;
        for (rank, path) in dialect.paths(role) {
            let is_there = self.has(path);
            let is_wanted = Dialect::is_own_rank(rank)
                || is_there && (role.has_fallbacks() || ranked.iter().all(|it| it.rank.is_none()));
            has_path |= is_there && is_wanted;
            found.extend(is_wanted.then(|| (false, Some(rank), path.to_owned())));
        }
        found.sort_by_key(|(is_empty, rank, _)| (*is_empty, *rank));
        let mut sources: Vec<_> = found.into_iter().map(|(.., path)| path).collect();
        let wanted = match role {
            Role::Images if !has_path && !dialect.lists(role) => MAX_SOURCES,
            _ => usize::from(!is_filled && !has_path),
        };
        // A list of images is read whole, and what lies within its items would only repeat them.
        for candidate in ranked.iter().take(wanted).filter(|it| {
            !it.field.leaf.values.is_empty() || !it.field.leaf.has_members || role != Role::Images
        }) {
            let path = candidate.path();
            let is_within = |source: &String| {
                path.strip_prefix(source.as_str()).is_some_and(|rest| {
                    rest.is_empty()
                        || rest.starts_with('/')
                            && ranked
                                .iter()
                                .any(|it| it.field.leaf.path == *source && !it.field.leaf.values.is_empty())
                })
            };
            if !sources.iter().any(is_within) {
                sources.push(path);
            }
        }
        sources
    }

    /// The decimal separators that the sample's prices show.
    fn separators(&mut self, mapping: &Mapping) -> Vec<char> {
        let Some(source) = mapping.sources.get(Role::Price.name()).and_then(|it| it.first()) else {
            return Vec::new();
        };
        let source = MappedField::new(source);
        let mut shown = Vec::new();
        for input in &self.records {
            let value = source.get(self.tree, input);
            let price = scalar(self.tree, value);
            let text = self.tree.text_of(price).filter(|_| matches!(price, Value::Text(_)));
            shown.extend(text.and_then(shown_decimal).filter(|it| !shown.contains(it)));
        }
        shown
    }
}

fn dialect_of(leaves: &Leaves, shape: &Shape, stored: Option<&Mapping>) -> &'static Dialect {
    let names = leaves.all.iter().filter(|leaf| leaf.depth == 0 && !shape.ignores(&leaf.path));
    let expanded =
        shape.expand.iter().map(|expand| expand.field().name().split('/').next().unwrap_or_default());
    let folded: HashSet<_> = names.map(|leaf| leaf.path.as_str()).chain(expanded).map(fold).collect();
    let has = |sign: &&str| folded.contains(&fold(sign));
    let found = Dialect::all().iter().find(|dialect| dialect.list("signs").iter().all(has));
    let known = stored.map(|stored| Dialect::named(&stored.dialect));
    // A shop that drops or renames one of the signs has not changed its platform.
    let stays =
        |known: &&Dialect| found.is_none_or(Dialect::is_common) && known.list("signs").iter().any(has);
    known.filter(stays).or(found).unwrap_or(Dialect::common())
}

/// The list of variants, if the products themselves lack the price or the stock.
fn variants_of(fields: &[Known], dialect: &Dialect) -> Option<String> {
    let is_list =
        |field: &&Known| field.leaf.has_members && (field.name.has("variant") || field.leaf.path == ROWS);
    let outermost = &fields.iter().filter(is_list).min_by_key(|field| field.leaf.depth)?.leaf;
    let is_in =
        |leaf: &Leaf, list: &Leaf| leaf.path.strip_prefix(&list.path).is_some_and(|it| it.starts_with('/'));
    // XML wraps the items in an element of their own.
    let mut members =
        fields.iter().map(|it| it.leaf).filter(|it| it.depth == outermost.depth + 1 && is_in(it, outermost));
    let list =
        members.next().filter(|only| only.has_members && members.next().is_none()).unwrap_or(outermost);
    let is_given = |roles: &[Role]| {
        let is_own = |it: &Candidate| it.field.leaf.is_filled && !is_in(it.field.leaf, outermost);
        roles.iter().any(|role| {
            dialect.paths(*role).any(|(rank, _)| Dialect::is_own_rank(rank))
                || candidates::rank(fields, dialect, *role).iter().any(is_own)
        })
    };
    let is_needed =
        list.path == ROWS || !is_given(&[Role::Price]) || !is_given(&[Role::Availability, Role::Quantity]);
    is_needed.then(|| list.path.clone())
}

/// A variant's `name` or `price` must not hide the product's. Only the stock is that of the variants together.
fn prefer_the_products(outer: &[Known], dialect: &Dialect, sources: &mut Sources) {
    let is_the_products = |path: &String| outer.iter().any(|it| it.leaf.path == *path && it.leaf.is_filled);
    for (role, paths) in sources.iter_mut().filter(|(role, _)| !role.is_of_stock() && !dialect.lists(**role))
    {
        // Another product of the same feed may have its prices only in its variants.
        let of_variants: Vec<_> =
            paths.iter().filter(|path| role.is_price() && is_the_products(path)).cloned().collect();
        for path in paths.iter_mut().filter(|path| is_the_products(path)) {
            path.insert_str(0, "../");
        }
        paths.extend(of_variants);
    }
}

fn settle_others(ranked: &[Vec<Candidate>], sources: &mut Sources) {
    let title = sources[&Role::Title].first().cloned();
    sources.entry(Role::Description).or_default().retain(|path| Some(path) != title.as_ref());
    // A stock for each warehouse or outlet is added up.
    let quantities = &ranked[Role::Quantity as usize];
    if let Some(best) =
        quantities.first().filter(|it| it.rank.is_none() && sources[&Role::Quantity] == [it.path()])
    {
        let is_of_place = |it: &&Candidate| {
            it.field.name.has("?")
                || it.field.name.has("#")
                || it.field.name.has("place")
                || it.field.leaf.is_repeated
        };
        let is_like = |it: &&Candidate| {
            it.field.leaf.depth == best.field.leaf.depth
                && !it.field.leaf.is_repeated
                && it.field.name.has("stock") == best.field.name.has("stock")
        };
        let others = quantities[1..].iter().filter(is_of_place).filter(is_like);
        let places: Vec<_> =
            std::iter::once(best).chain(others).take(MAX_SOURCES).map(Candidate::path).collect();
        if is_of_place(&best) && (places.len() > 1 || best.field.leaf.is_repeated) {
            sources.extend([(Role::Stocks, places), (Role::Quantity, Vec::new())]);
        }
    }
}
