//! Finds one record's values by role, as a [`ProductMap`] directs.

use super::input::Input;
use super::known_names::KnownNames;
use super::map::ProductMap;
use crate::record::tree::{Span, Tree, Value};
use crate::words::Role;

/// A value of the record, and the name of the member that it is from, unless that is a path.
#[derive(Clone, Copy)]
pub struct Found {
    rank: usize,
    pub value: Value,
    name: Span,
    source: usize,
}

impl Found {
    /// The name of the source, for a problem. A value from `fields` has none.
    pub fn name<'a>(&self, map: &'a ProductMap, tree: &'a Tree) -> &'a str {
        map.sources.get(self.source).map_or(tree.str(self.name), |(.., source)| source.field.name())
    }

    /// The same, or else the name of its role.
    pub fn name_or_role<'a>(&self, map: &'a ProductMap, tree: &'a Tree, role: Role) -> &'a str {
        Some(self.name(map, tree)).filter(|name| !name.is_empty()).unwrap_or(role.name())
    }
}

/// The values of one record by role, best first. They are found in one pass over its members.
#[derive(Default)]
pub struct Values {
    by_role: Vec<Vec<Found>>,
    known: KnownNames,
    map_id: u64,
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
