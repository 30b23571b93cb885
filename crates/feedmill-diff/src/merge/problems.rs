//! Reports the keys of supplements that match no record of their primary, or several.

use feedmill_model::{Problem, Problems};

use crate::snapshot::Head;
use crate::snapshot::merge_state::Supplement;

/// Adds the problems of a primary's supplements, or of only one of them, to `problems`.
pub fn merge_problems(merge_head: Option<&[u8]>, only: Option<&str>, problems: &mut Problems) {
    // A head that is damaged fails the next merge, which reports that.
    let Some(Ok(head)) = merge_head.map(Head::decode) else { return };
    for (id, supplement) in
        head.merge.supplements.iter().filter(|(id, _)| only.is_none_or(|only| only == *id))
    {
        let Supplement { join, unmatched, ambiguous, .. } = supplement;
        let field = join.as_ref().map_or("its key".to_owned(), |join| format!("its `{join}`"));
        let waits = format!("no record of the primary has this key of {id} as {field}, so the row waits");
        let repeats =
            format!("several records of the primary have this key of {id} as {field}, so none gets the row");
        for (code, tally, message, hint) in [
            (
                "unmatched_key",
                unmatched,
                waits,
                "if it should match, check the supplement's `key` and `join`",
            ),
            (
                "ambiguous_key",
                ambiguous,
                repeats,
                "set the supplement's `join` to a field that tells them apart",
            ),
        ] {
            if tally.count == 0 {
                continue;
            }
            *problems.counts.entry(code.to_owned()).or_default() += tally.count;
            let problem = Problem { field: join.clone(), ..Problem::new(code, message).hint(hint) };
            let keys =
                tally.samples.iter().cloned().map(Some).chain(tally.samples.is_empty().then_some(None));
            problems.samples.extend(keys.map(|key| Problem { key, ..problem.clone() }));
        }
    }
}
