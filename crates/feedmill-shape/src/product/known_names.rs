//! Remembers the roles of the names that a thread has met, since working them out is slow.

use std::collections::HashMap;

use crate::record::tree::{Span, Tree};
use crate::words::Role;

/// How many names may be remembered besides those that a record could use.
const SPARE_NAMES: usize = 2000;
/// How many names a record may leave out before the next is looked up by its hash.
const NEARBY: usize = 8;

/// The roles of a name, with its rank in each.
pub type Roles = Vec<(Role, usize)>;

#[derive(Default)]
pub struct KnownNames {
    /// The names in the order in which they were met, and the position of each.
    names: Vec<(String, Roles)>,
    positions: HashMap<String, usize>,
    /// The position after that of the latest name.
    next: usize,
}

impl KnownNames {
    /// Starts over if a feed keeps bringing new names. Those of one product always fit, however many they are.
    pub fn make_room(&mut self, members: usize) {
        if self.names.len() > SPARE_NAMES + 2 * members {
            *self = KnownNames::default();
        }
    }

    /// Goes back to the name that records usually start with.
    pub fn start_record(&mut self) {
        self.next = 0;
    }

    /// The roles of a member's name. `find` is asked for those of a new one.
    #[inline]
    pub fn roles(&mut self, tree: &Tree, name: Span, find: impl FnOnce(&str) -> Roles) -> &[(Role, usize)] {
        // Records mostly have their members in one order, so the search starts after the last match.
        let mut nearby = self.next..self.names.len().min(self.next + NEARBY);
        let found = nearby.find(|at| self.names[*at].0.as_bytes() == tree.bytes(name));
        let at = found.or_else(|| self.positions.get(tree.str(name)).copied()).unwrap_or_else(|| {
            let name = tree.str(name);
            self.positions.insert(name.to_owned(), self.names.len());
            self.names.push((name.to_owned(), find(name)));
            self.names.len() - 1
        });
        self.next = at + 1;
        &self.names[at].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a record with these numbers as its names, and returns how many of them had to be worked out.
    fn new_names(known: &mut KnownNames, numbers: std::ops::Range<usize>) -> usize {
        let mut tree = Tree::default();
        let mut count = 0;
        known.make_room(numbers.len());
        known.start_record();
        for number in numbers {
            let name = tree.add_text(&number.to_string());
            let roles = known.roles(&tree, name, |_| {
                count += 1;
                vec![(Role::Price, number)]
            });
            assert_eq!(roles[0].1, number);
        }
        count
    }

    #[test]
    fn each_name_of_a_wide_record_is_worked_out_once() {
        let mut known = KnownNames::default();
        assert_eq!([0..5000, 0..5000, 100..5001].map(|names| new_names(&mut known, names)), [5000, 0, 1]);
    }

    #[test]
    fn names_that_never_return_are_forgotten() {
        let mut known = KnownNames::default();
        (0..1000).for_each(|record| assert_eq!(new_names(&mut known, 10 * record..10 * record + 10), 10));
        assert!(known.names.len() <= SPARE_NAMES + 30);
    }
}
