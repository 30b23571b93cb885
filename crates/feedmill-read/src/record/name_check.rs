//! Finds the names in a feed's settings that match no field of any record.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};

use feedmill_model::{Identity, Mapping, Problem, closest, hint};
use feedmill_shape::{Field, Origin, ROWS, Shape, Tree, UsedName, Value, eq_ignore_case};

use crate::ReadSpec;
use crate::error::excerpt;

/// The nearest name is looked for among the fields of this many records, up to this many fields.
const SAMPLE_RECORDS: usize = 200;
const MAX_PATHS: usize = 2000;

/// What the parsers of one feed have seen, on all of their threads.
#[derive(Debug)]
pub struct NameCheck {
    shape: Arc<Shape>,
    /// The fields to look for in the source, and whether each has been seen.
    fields: Vec<(Field, AtomicBool)>,
    /// Whether each record is a list of rows.
    has_rows: AtomicBool,
    sampled: AtomicUsize,
    paths: Mutex<BTreeSet<String>>,
}

impl NameCheck {
    /// Returns `None` if the settings name no field.
    pub fn new(spec: &ReadSpec) -> Option<NameCheck> {
        let shape = &spec.shape;
        let guarded = shape.guarded_names.iter().map(|name| name.field.name());
        let guarded = guarded.flat_map(|name| [Some(name), within_rows(name)]).flatten();
        let guarded = guarded.filter(|name| shape.origin(name) == Origin::Source).map(Field::new);
        let fields = shape.used_names.iter().map(|name| name.field.clone()).chain(guarded);
        (!shape.used_names.is_empty() || !shape.guarded_names.is_empty()).then(|| NameCheck {
            shape: shape.clone(),
            fields: fields.map(|field| (field, AtomicBool::new(false))).collect(),
            has_rows: AtomicBool::new(false),
            sampled: AtomicUsize::new(0),
            paths: Mutex::default(),
        })
    }

    pub fn see_identity(&self, identity: &Identity) {
        let has_rows = identity.group_rows && !self.shape.is_product && self.shape.expand.is_none();
        self.has_rows.store(has_rows, Relaxed);
    }

    /// A column is known even if all of its cells are empty.
    pub fn see_columns(&self, columns: &[String]) {
        for (field, is_found) in &self.fields {
            is_found.fetch_or(columns.iter().any(|column| eq_ignore_case(column, field.name())), Relaxed);
        }
        self.with_paths(|paths| {
            paths.extend(columns.iter().take(MAX_PATHS.saturating_sub(paths.len())).cloned())
        });
    }

    #[inline]
    pub fn see(&self, tree: &Tree, record: Value) {
        let mut is_any_missing = false;
        for (field, is_found) in self.fields.iter().filter(|(_, is_found)| !is_found.load(Relaxed)) {
            match field.is_in(tree, record) {
                true => is_found.store(true, Relaxed),
                false => is_any_missing = true,
            }
        }
        if is_any_missing && self.sampled.load(Relaxed) < SAMPLE_RECORDS {
            self.sampled.fetch_add(1, Relaxed);
            self.with_paths(|paths| add_paths(tree, record, "", paths));
        }
    }

    fn with_paths<T>(&self, work: impl FnOnce(&mut BTreeSet<String>) -> T) -> T {
        work(&mut self.paths.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A problem for each name that has not been seen, and for each guard on a field that the result cannot have.
    pub fn unknown(&self, mapping: Option<&Mapping>) -> Vec<Problem> {
        let found = self.fields.iter().filter(|(_, is_found)| is_found.load(Relaxed));
        let found: BTreeSet<_> = found.map(|(field, _)| field.name()).collect();
        let missing = self.shape.used_names.iter().filter(|name| !found.contains(name.field.name()));
        let missing = missing.map(|name| (name, problem(name, "", self.nearest(name.field.name()))));
        let guarded = self.shape.guarded_names.iter();
        let unguarded = guarded.filter_map(|name| Some((name, self.check_guard(name, &found, mapping)?)));
        let mut reported = BTreeSet::new();
        let all =
            missing.chain(unguarded).filter(|(name, _)| reported.insert((&name.setting, name.field.name())));
        all.map(|(_, problem)| problem).collect()
    }

    /// A guard reads the record that the app receives, and not the source.
    fn check_guard(
        &self,
        name: &UsedName,
        found: &BTreeSet<&str>,
        mapping: Option<&Mapping>,
    ) -> Option<Problem> {
        let typed = name.field.name();
        let has_rows = self.has_rows.load(Relaxed);
        if has_rows
            && eq_ignore_case(typed.split('[').next().unwrap_or(typed), ROWS)
            && within_rows(typed).is_none()
        {
            return None;
        }
        let in_row = within_rows(typed).filter(|_| has_rows);
        let own = in_row.unwrap_or(typed);
        let (cause, right) = match self.shape.origin(own) {
            Origin::Source if !found.contains(own) => ("", self.nearest(own)),
            Origin::Source | Origin::Rules if has_rows && in_row.is_none() => {
                (", because its rows are grouped", Some(own.to_owned()))
            }
            Origin::Source | Origin::Rules => return None,
            // The product shape may take a field from another one than the ignored field of that name.
            Origin::Ignored
                if mapping.and_then(|it| it.sources.get(own)).is_some_and(|it| !it.is_empty()) =>
            {
                return None;
            }
            Origin::Ignored => {
                let hint = "take the field out of `ignore`, or out of `guards`";
                return Some(problem(name, ", because `ignore` drops it", None).hint(hint));
            }
            Origin::Replaced => {
                let right = self.shape.replacement(own, mapping).map(str::to_owned);
                (", once `fields` or the shape has been applied", right)
            }
        };
        Some(problem(
            name,
            cause,
            right.map(|right| if has_rows { format!("{ROWS}/{right}") } else { right }),
        ))
    }

    /// The source's field whose name is most like this one.
    fn nearest(&self, typed: &str) -> Option<String> {
        let has_same_end = |path: &&String| {
            path.rsplit(['/', ':', '@']).next().is_some_and(|end| eq_ignore_case(end, typed))
        };
        self.with_paths(|paths| {
            let nearest = paths.iter().find(has_same_end).map(String::as_str);
            nearest.or_else(|| closest(typed, paths.iter().map(String::as_str))).map(str::to_owned)
        })
    }
}

/// The rest of a path that starts with the list of rows, such as `rows/price` or `rows[0]/price`.
fn within_rows(path: &str) -> Option<&str> {
    let (first, rest) = path.split_once('/')?;
    eq_ignore_case(first.split('[').next()?, ROWS).then_some(rest)
}

fn add_paths(tree: &Tree, value: Value, prefix: &str, paths: &mut BTreeSet<String>) {
    for (name, inner) in tree.items(value).take(3).flat_map(|item| tree.fields(item)) {
        let path = format!("{prefix}{name}");
        if paths.len() >= MAX_PATHS || path.len() > 200 {
            continue;
        }
        add_paths(tree, inner, &format!("{path}/"), paths);
        paths.insert(path);
    }
}

fn problem(name: &UsedName, cause: &str, nearest: Option<String>) -> Problem {
    let typed = name.field.name();
    let message =
        format!("no record has the field {:?}, which `{}` names{cause}", excerpt(typed), name.setting);
    let hint = match nearest {
        Some(nearest) => {
            let fix = name.corrected(&nearest);
            hint!("the nearest name is {nearest:?}: set {fix}", fix)
        }
        None => "`feedmill inspect` lists the fields that the records have".into(),
    };
    Problem { field: Some(excerpt(typed)), ..Problem::new("unknown_field", message).hint(hint) }
}
