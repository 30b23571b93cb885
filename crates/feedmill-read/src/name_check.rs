//! Finds the names in a feed's settings that match no field of any record.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use feedmill_model::{Problem, closest};
use feedmill_shape::{Tree, UsedName, Value, eq_ignore_case};

use crate::ReadSpec;
use crate::error::excerpt;

/// The nearest name is looked for among the fields of this many records, up to this many fields.
const SAMPLE_RECORDS: usize = 200;
const MAX_PATHS: usize = 2000;

/// What the parsers of one feed have seen, on all of their threads.
#[derive(Debug)]
pub struct NameCheck {
    names: Vec<(UsedName, AtomicBool)>,
    sampled: AtomicUsize,
    paths: Mutex<BTreeSet<String>>,
}

impl NameCheck {
    /// Returns `None` if the settings name no field.
    pub fn new(spec: &ReadSpec) -> Option<NameCheck> {
        let names: Vec<_> =
            spec.shape.used_names.iter().map(|name| (name.clone(), AtomicBool::new(false))).collect();
        (!names.is_empty()).then(|| NameCheck {
            names,
            sampled: AtomicUsize::new(0),
            paths: Mutex::default(),
        })
    }

    /// A column is known even if all of its cells are empty.
    pub fn see_columns(&self, columns: &[String]) {
        for (name, is_found) in &self.names {
            is_found
                .fetch_or(columns.iter().any(|column| eq_ignore_case(column, name.field.name())), Relaxed);
        }
        self.with_paths(|paths| {
            paths.extend(columns.iter().take(MAX_PATHS.saturating_sub(paths.len())).cloned())
        });
    }

    #[inline]
    pub fn see(&self, tree: &Tree, record: Value) {
        let mut is_any_missing = false;
        for (name, is_found) in self.names.iter().filter(|(_, is_found)| !is_found.load(Relaxed)) {
            match name.field.is_in(tree, record) {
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
        work(&mut self.paths.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
    }

    /// A problem for each name that has not been seen.
    pub fn unknown(&self) -> Vec<Problem> {
        let mut reported = BTreeSet::new();
        let missing = self.names.iter().filter(|(_, is_found)| !is_found.load(Relaxed)).map(|(name, _)| name);
        let missing = missing.filter(|name| reported.insert((&name.setting, name.field.name())));
        missing.map(|name| self.with_paths(|paths| problem(name, paths))).collect()
    }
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

fn problem(name: &UsedName, paths: &BTreeSet<String>) -> Problem {
    let typed = name.field.name();
    let message = format!("no record has the field {:?}, which `{}` names", excerpt(typed), name.setting);
    let has_same_end =
        |path: &&String| path.rsplit(['/', ':', '@']).next().is_some_and(|end| eq_ignore_case(end, typed));
    let nearest = paths.iter().find(has_same_end).map(String::as_str);
    let hint = match nearest.or_else(|| closest(typed, paths.iter().map(String::as_str))) {
        Some(nearest) => {
            let corrected = name.corrected(nearest);
            format!("the nearest name is {nearest:?}: set {corrected}")
        }
        None => "`feedmill inspect` lists the fields that the records have".to_owned(),
    };
    Problem { field: Some(excerpt(typed)), ..Problem::new("unknown_field", message).hint(hint) }
}
