//! A stored mapping, compiled for reading records with.
//!
//! A value whose source has not been found stays open: any record that has a known name for it supplies it, and
//! that name is added to the mapping. So a first sale price counts, however late in the feed it comes.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Mutex;

use feedmill_model::Mapping;
use twox_hash::XxHash3_64;

use super::dialect::{Dialect, Role};
use super::input::Input;
use super::known_names::{KnownNames, Roles};
use crate::expand::Expand;
use crate::field::Field;
use crate::names::eq_ignore_case;
use crate::tree::{Span, Tree, Value};

/// The most names that are added to a mapping.
const MAX_LEARNED: usize = 100;

/// A field of the record, or of the product that it is a variant of.
#[derive(Debug)]
pub struct Source {
    field: Field,
    is_of_product: bool,
}

impl Source {
    pub fn new(name: &str) -> Source {
        Source { field: Field::new(name.trim_start_matches("../")), is_of_product: name.starts_with("../") }
    }

    fn holder(&self, input: &Input) -> Value {
        if self.is_of_product { input.product } else { input.record }
    }

    pub fn is_in(&self, tree: &Tree, input: &Input) -> bool {
        self.field.is_in(tree, self.holder(input))
    }

    pub fn get(&self, tree: &mut Tree, input: &Input) -> Value {
        self.field.get(tree, self.holder(input))
    }

    fn is_plain(&self) -> bool {
        self.field.is_plain() && !self.is_of_product
    }
}

/// Where a feed's products get each of their values.
pub struct ProductMap {
    pub(super) mapping: Mapping,
    pub(super) dialect: &'static Dialect,
    /// Each source with its role, and its rank within that.
    sources: Vec<(Role, usize, Source)>,
    pub(super) variants: Option<Expand>,
    /// The fields with the name and the value of each of a variant's options.
    pub(super) options: Vec<(Source, Source)>,
    /// The names that have supplied an open value, with their ranks.
    learned: Mutex<BTreeSet<(Role, usize, String)>>,
    /// A hash of the mapping, which is part of every stored raw hash.
    pub fingerprint: u64,
    /// Tells this map from any other that a thread has used.
    id: u128,
}

impl std::fmt::Debug for ProductMap {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.mapping.fmt(out)
    }
}

impl ProductMap {
    /// Compiles a mapping.
    pub fn new(mapping: &Mapping) -> ProductMap {
        let (dialect, mut hasher) = (Dialect::named(&mapping.dialect), XxHash3_64::default());
        mapping.hash(&mut hasher);
        let of_role = |role: &Role| {
            let (role, names) = (*role, mapping.sources.get(role.name()).into_iter().flatten());
            names.enumerate().map(move |(rank, name)| (role, rank, Source::new(name)))
        };
        ProductMap {
            dialect,
            sources: Role::ALL.iter().flat_map(of_role).collect(),
            variants: dialect.value("variants").map(Expand::new),
            options: dialect
                .list("options")
                .as_chunks()
                .0
                .iter()
                .map(|[name, value]| (Source::new(name), Source::new(value)))
                .collect(),
            learned: Mutex::default(),
            fingerprint: hasher.finish(),
            id: feedmill_model::random(),
            mapping: mapping.clone(),
        }
    }

    pub(crate) fn decimal(&self) -> Option<char> {
        self.mapping.decimal
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.sources.iter().any(|(own, ..)| *own == role)
    }

    /// The mapping, with the names that have supplied its open values.
    pub fn mapping(&self) -> Mapping {
        let mut mapping = self.mapping.clone();
        for (role, _, name) in self.learned.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).iter() {
            mapping.sources.entry(role.name().to_owned()).or_default().push(name.clone());
        }
        mapping
    }

    /// The roles that a member of this name has, with its rank in each.
    fn roles(&self, name: &str) -> Roles {
        let plain = self
            .sources
            .iter()
            .filter(|(.., source)| source.is_plain() && eq_ignore_case(source.field.name(), name));
        let mut roles: Vec<_> = plain.map(|(role, rank, _)| (*role, *rank)).collect();
        for (role, rank) in self.dialect.roles(name).into_iter().filter(|(role, _)| !self.has(*role)) {
            let mut learned = self.learned.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            if learned.len() < MAX_LEARNED {
                learned.insert((role, rank, name.to_owned()));
            }
            roles.push((role, rank));
        }
        roles
    }
}

/// A value of the record, and the name of the member that it is from, unless that is a path.
#[derive(Clone, Copy)]
pub struct Found {
    rank: usize,
    pub value: Value,
    name: Span,
    source: usize,
}

/// The values of one record by role, best first. They are found in one pass over its members.
#[derive(Default)]
pub struct Values {
    by_role: Vec<Vec<Found>>,
    known: KnownNames,
    map_id: u128,
}

impl Values {
    /// Gets ready for a product, and for any of its variants.
    pub fn start_product(&mut self, map: &ProductMap, tree: &Tree) {
        if std::mem::replace(&mut self.map_id, map.id) != map.id {
            self.known = KnownNames::default();
            self.by_role.resize_with(Role::ALL.len(), Vec::new);
        }
        self.known.make_room(tree.members.len());
    }

    /// The record with only the members that may supply a wanted role.
    pub fn narrow(
        &mut self,
        map: &ProductMap,
        tree: &mut Tree,
        record: Value,
        is_wanted: impl Fn(Role) -> bool,
    ) -> Value {
        let paths = map.sources.iter().filter(|(role, _, source)| is_wanted(*role) && !source.is_plain());
        let paths: Vec<_> = paths.map(|(.., source)| &source.field).collect();
        let start = tree.pending();
        self.known.start_record();
        for index in members(record).range() {
            let member = tree.members[index];
            let roles = self.known.roles(tree, member.name, |name| map.roles(name));
            if roles.iter().any(|(role, _)| is_wanted(*role))
                || paths.iter().any(|path| path.may_start_with(tree.str(member.name)))
            {
                tree.push(member.name, member.value);
            }
        }
        tree.object(start)
    }

    /// Finds the record's values. Paths are followed only for the wanted roles.
    pub fn read(
        &mut self,
        map: &ProductMap,
        tree: &mut Tree,
        input: &Input,
        is_wanted: impl Fn(Role) -> bool,
    ) {
        self.by_role.iter_mut().for_each(Vec::clear);
        self.known.start_record();
        for member in &tree.members[members(input.record).range()] {
            for &(role, rank) in self.known.roles(tree, member.name, |name| map.roles(name)) {
                add(
                    &mut self.by_role[role as usize],
                    Found { rank, value: member.value, name: member.name, source: usize::MAX },
                );
            }
        }
        for (index, (role, rank, source)) in
            map.sources.iter().enumerate().filter(|(_, (role, _, it))| !it.is_plain() && is_wanted(*role))
        {
            match source.get(tree, input) {
                Value::Empty => {}
                value => add(
                    &mut self.by_role[*role as usize],
                    Found { rank: *rank, value, name: Span::default(), source: index },
                ),
            }
        }
    }

    #[inline]
    pub fn all(&self, role: Role) -> &[Found] {
        &self.by_role[role as usize]
    }

    /// Makes a value that `fields` has given the only one of its role.
    pub fn replace(&mut self, role: Role, value: Value) {
        let values = &mut self.by_role[role as usize];
        values.clear();
        values.extend((value != Value::Empty).then_some(Found {
            rank: 0,
            value,
            name: Span::default(),
            source: usize::MAX,
        }));
    }
}

fn members(record: Value) -> Span {
    if let Value::Object(span) = record { span } else { Span::default() }
}

#[inline]
fn add(values: &mut Vec<Found>, found: Found) {
    match values.last() {
        Some(last) if last.rank > found.rank => {
            values.insert(values.partition_point(|it| it.rank <= found.rank), found)
        }
        _ => values.push(found),
    }
}

impl Found {
    /// The name of the source, for a problem. A value from `fields` has none.
    pub fn name<'a>(&self, map: &'a ProductMap, tree: &'a Tree) -> &'a str {
        map.sources.get(self.source).map_or(tree.str(self.name), |(.., source)| source.field.name())
    }
}
