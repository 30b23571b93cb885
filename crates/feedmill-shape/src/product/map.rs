//! A stored mapping, compiled for reading records with.
//!
//! A value whose source has not been found stays open: any record that has a known name for it supplies it, and
//! that name is added to the mapping. So a first sale price counts, however late in the feed it comes.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Mutex, PoisonError};

use feedmill_model::{Mapping, SaleClock, Time};
use twox_hash::XxHash3_64;

use super::dates::DateFormat;
use super::dialect::Dialect;
use super::input::Input;
use super::known_names::Roles;
use crate::record::field::Field;
use crate::record::names::eq_ignore_case;
use crate::record::tree::{Tree, Value};
use crate::rules::expand::Expand;
use crate::words::{Name, Role};

/// It starts above 0, which a parser has before it meets any map.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// The most names that are added to a mapping.
const MAX_LEARNED: usize = 100;
/// The least score of a name that joins the mapping without its values having been seen.
const PLAIN_SCORE: i32 = 65;

/// A field of the record, or of the product that it is a variant of.
#[derive(Debug)]
pub struct MappedField {
    pub(super) field: Field,
    is_of_product: bool,
}

impl MappedField {
    pub fn new(name: &str) -> MappedField {
        MappedField {
            field: Field::new(name.trim_start_matches("../")),
            is_of_product: name.starts_with("../"),
        }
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

    pub(super) fn is_plain(&self) -> bool {
        self.field.is_plain() && !self.is_of_product
    }
}

/// Where a feed's products get each of their values.
pub struct ProductMap {
    pub(super) mapping: Mapping,
    pub(super) dialect: &'static Dialect,
    /// Each source with its role, and its rank within that.
    pub(super) sources: Vec<(Role, usize, MappedField)>,
    pub(super) variants: Option<Expand>,
    /// The fields with the name and the value of each of a variant's options.
    pub(super) options: Vec<(MappedField, MappedField)>,
    /// What the dialect says, since looking it up for each record would be slow.
    pub(super) date_format: DateFormat,
    pub(super) draft_values: &'static [&'static str],
    pub(super) zero_is_sold_out: bool,
    pub(super) omits_tracker: bool,
    pub(super) always_has_cents: bool,
    pub(super) sums_up_was_price: bool,
    pub(super) has_entities: bool,
    pub(super) escapes_lines: bool,
    /// The roles that have a source, as one bit for each.
    mapped: u64,
    /// The time at which sales are judged, and the earliest later one at which any of them starts or ends.
    now: Time,
    next_change: AtomicI64,
    /// The names that have supplied an open value, with their ranks.
    learned: Mutex<BTreeSet<(Role, usize, String)>>,
    /// A hash of the mapping, which is part of every stored raw hash.
    pub fingerprint: u64,
    /// Tells this map from any other that a thread has used.
    pub(super) id: u64,
}

impl std::fmt::Debug for ProductMap {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.mapping.fmt(out)
    }
}

impl ProductMap {
    /// Compiles a mapping for a scan at `now`.
    pub fn new(mapping: &Mapping, now: Time, sales: SaleClock) -> ProductMap {
        let dialect = Dialect::named(&mapping.dialect);
        let mut hasher = XxHash3_64::default();
        let Mapping { decimal, currency, minor_digits, variants, sources, .. } = mapping;
        (dialect.name, decimal, currency, minor_digits, variants, sources, sales.changed_at.map(|it| it.0))
            .hash(&mut hasher);
        let says = |key| dialect.value(key).is_some();
        let mapped =
            Role::ALL.iter().filter(|role| sources.get(role.name()).is_some_and(|it| !it.is_empty()));
        let of_role = |role: &Role| {
            let role = *role;
            let names = mapping.sources.get(role.name()).into_iter().flatten();
            names.enumerate().map(move |(rank, name)| (role, rank, MappedField::new(name)))
        };
        ProductMap {
            dialect,
            sources: Role::ALL.iter().flat_map(of_role).collect(),
            variants: variants.as_deref().or(dialect.value("variants")).map(Expand::new),
            date_format: DateFormat {
                is_month_first: says("month_first"),
                has_whole_days: says("whole_days"),
            },
            draft_values: dialect.list("draft_values"),
            zero_is_sold_out: says("zero_is_sold_out"),
            omits_tracker: says("omits_tracker"),
            always_has_cents: says("always_has_cents"),
            sums_up_was_price: says("sums_up_was_price"),
            has_entities: says("has_entities"),
            escapes_lines: says("escapes_lines"),
            mapped: mapped.map(|role| 1 << *role as u32).sum(),
            now,
            next_change: AtomicI64::new(sales.next_change.map_or(i64::MAX, |it| it.0)),
            options: dialect
                .list("options")
                .as_chunks()
                .0
                .iter()
                .map(|[name, value]| (MappedField::new(name), MappedField::new(value)))
                .collect(),
            learned: Mutex::default(),
            fingerprint: hasher.finish(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            mapping: mapping.clone(),
        }
    }

    /// The feed's fields that the mapping has for a field of the product.
    pub fn sources_of(&self, field: &str) -> &[String] {
        self.mapping.sources.get(field).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn decimal(&self) -> Option<char> {
        self.mapping.decimal
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.mapped & 1 << role as u32 != 0
    }

    /// Whether a sale with these dates runs now. Notes when that changes.
    pub(super) fn is_within(&self, [start, end]: [Option<Time>; 2]) -> bool {
        let is_over = end.is_some_and(|end| end <= self.now);
        if let Some(next) = start.filter(|start| *start > self.now).or(end).filter(|_| !is_over) {
            self.next_change.fetch_min(next.0, Relaxed);
        }
        !is_over && start.is_none_or(|start| start <= self.now)
    }

    /// When the next of the sales that have been read starts or ends.
    pub fn next_sale_change(&self) -> Option<Time> {
        Some(Time(self.next_change.load(Relaxed))).filter(|it| it.0 != i64::MAX)
    }

    /// The roles that a name which the mapping lacks may take.
    fn open_roles(&self, name: &str) -> Roles {
        // Few records have these, so the sample may not show that they were renamed.
        let is_rare =
            |role| matches!(role, Role::SalePrice | Role::WasPrice | Role::Gtin) && !self.dialect.lists(role);
        let mut roles = self.dialect.roles(name);
        if roles.is_empty() && self.dialect.is_common() {
            let words = Name::new(name);
            let is_plain = |role: &Role| {
                words.score(*role).is_some_and(|it| it >= PLAIN_SCORE) && words.is_plain_amount()
            };
            let late = [Role::SalePrice, Role::WasPrice, Role::SaleStarts, Role::SaleEnds];
            roles.extend(
                late.into_iter()
                    .filter(|role| !self.has(*role))
                    .filter(is_plain)
                    .map(|role| (role, usize::MAX)),
            );
        }

        roles.retain(|(role, _)| {
            (!self.has(*role) || is_rare(*role))
                && !(role.is_price() && self.mapping.minor_digits > 0)
                && (!role.is_discount() || self.dialect.lists(*role))
        });
        roles
    }

    /// The mapping, with the names that have supplied its open values.
    pub fn mapping(&self) -> Mapping {
        let mut mapping = self.mapping.clone();
        for (role, _, name) in self.learned.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            mapping.sources.entry(role.name().to_owned()).or_default().push(name.clone());
        }
        mapping
    }

    /// The roles that a member of this name has, with its rank in each.
    pub(super) fn roles(&self, name: &str) -> Roles {
        let plain = self
            .sources
            .iter()
            .filter(|(.., source)| source.is_plain() && eq_ignore_case(source.field.name(), name));
        let mut roles: Vec<_> = plain.map(|(role, rank, _)| (*role, *rank)).collect();
        let is_mapped = |(.., source): &(Role, usize, MappedField)| eq_ignore_case(source.field.name(), name);
        for (role, rank) in
            if self.sources.iter().any(is_mapped) { Vec::new() } else { self.open_roles(name) }
        {
            let mut learned = self.learned.lock().unwrap_or_else(PoisonError::into_inner);
            if learned.len() < MAX_LEARNED {
                learned.insert((role, rank, name.to_owned()));
            }
            roles.push((role, rank));
        }
        roles
    }
}
