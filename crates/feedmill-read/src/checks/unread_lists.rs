//! Finds out whether a list that is passed over holds records too.

use feedmill_model::{Identity, Problem, hint};
use feedmill_shape::fold;

use crate::error::{excerpt, setting};
use crate::formats::lists::OtherList;
use crate::vocabulary::{self, Meaning, Role};

/// The problem to report if any of the lists looks like records of the same rank as those with these `fields`.
pub fn other_records(lists: Vec<OtherList>, fields: &[String], identity: &Identity) -> Option<Problem> {
    let has_price = |fields: &[String]| fields.iter().any(|field| vocabulary::is(field, Role::Price));
    let own: Vec<_> = fields.iter().map(|field| fold(field)).collect();
    let is_priced = has_price(fields);
    let is_alike = |list: &OtherList| {
        let shared = list.fields.iter().filter(|field| own.contains(&fold(field))).count();
        let name = Meaning::listed(list.path.trim_end_matches("/*").rsplit('/').next().unwrap_or_default());
        let is_named = name.is(Role::Products) || name.is(Role::Product) && !name.is(Role::Vague);
        let is_much_the_same = shared >= 2 && shared * 2 >= list.fields.len().max(own.len());
        match has_price(&list.fields) {
            true => is_named || shared >= 2 || list.fields.len() >= 3,
            false => is_named && list.fields.len() >= 3 || is_much_the_same && (!is_priced || shared >= 3),
        }
    };
    let mut others: Vec<_> = lists.into_iter().filter(|list| list.count > 0 && is_alike(list)).collect();
    others.sort_by_key(|list| std::cmp::Reverse(list.count));
    let first = others.first()?;
    let read = identity.record.as_ref()?;
    let all: Vec<_> = read.0.iter().chain(others.iter().take(20).map(|list| &list.path)).collect();
    let message = format!("the feed also has records at `{}`, which are not read", excerpt(&first.path));
    let fix = setting("record", &all);
    let hint = hint!("to read them too, set {fix}, and `rekey = true` if the feed was scanned before", fix);
    Some(Problem::new("other_records", message).hint(hint))
}
