//! What has happened to one record, as far as `keep_history` or the outbox has it.

use feedmill_diff::{Change, Only, Op, View, lines, overlaid};
use feedmill_model::{Error, Time};
use feedmill_store::{PastVersion, Store};
use serde_json::json;

use super::changes::{ChangesPage, Cursor, RetainedChange, retained_changes};
use super::past::PastReader;
use crate::commands::unknown_feed;
use crate::task::run_blocking;

/// Up to `limit` of the changes of one record that follow `after`, newest first. The feed must have `keep_history`.
pub async fn record_history(
    store: &Store,
    id: &str,
    key: &str,
    (after, limit): (Cursor, usize),
    now: Time,
) -> Result<ChangesPage, Error> {
    let snapshot = store.feeds().snapshot(id).await?.ok_or_else(|| unknown_feed(id))?;
    let feed = snapshot.feed.no;
    let owned_key = key.to_owned();
    let (mut changes, oldest) =
        run_blocking(move || kept_changes(PastReader::new(snapshot), &owned_key, now)).await?;
    if let Some(oldest) = oldest {
        let retained = retained_changes(store, feed, Some(key), (Cursor::START, usize::MAX), None).await?;
        changes.extend(retained.changes.into_iter().filter(|change| change.version() < oldest));
    }
    let mut passed = 0;
    for position in 0..changes.len() {
        let version = changes[position].version();
        passed = if position > 0 && changes[position - 1].version() == version { passed + 1 } else { 1 };
        changes[position].cursor = Cursor { row: version, passed };
    }
    changes.retain(|change| after.is_before(change.cursor));
    let has_more = changes.len() > limit;
    changes.truncate(limit);
    Ok(ChangesPage { next: changes.last().filter(|_| has_more).map(|last| last.cursor), changes })
}

/// Also returns the oldest version that is kept, unless the feed has had none before it.
fn kept_changes(
    mut reader: PastReader,
    key: &str,
    now: Time,
) -> Result<(Vec<RetainedChange>, Option<i64>), Error> {
    let kept = reader.kept(now)?;
    let mut found: Vec<(&PastVersion, Vec<u8>)> = Vec::new();
    reader.for_each_payload(&kept.versions, Some(key), |version, text| {
        found.extend(lines(text).map(|line| (version, line.to_vec())));
        Ok(())
    })?;
    let mut exported: Vec<Vec<u8>> = Vec::new();
    reader.write(
        View { only: Only::Key(key.to_owned()), search: None, undo: None, within: None, page: None },
        &mut exported,
    )?;
    let mut buffer = String::new();
    // The history has only the fields that changed, so each whole record is worked out from the current one.
    let mut record =
        exported.first().and_then(|line| Some(Change::parse(line, &mut buffer)?.record.to_vec()));
    let mut changes = Vec::new();
    for (version, line) in found.iter().rev() {
        let Some(change) = Change::parse(line, &mut buffer) else { continue };
        let whole =
            record.take().filter(|_| change.previous.is_some()).unwrap_or_else(|| change.record.to_vec());
        changes.push(described(version, Change { record: &whole, ..change }));
        record =
            (change.op != Some(Op::Added)).then(|| overlaid(&whole, change.previous.unwrap_or_default()));
    }
    if let Some(record) = record.filter(|_| kept.is_whole()) {
        changes.push(described(&kept.versions[0], Change::new(Op::Added, key, &record)));
    }
    Ok((changes, (!kept.is_whole()).then(|| kept.versions.first().map_or(i64::MAX, |oldest| oldest.version))))
}

fn described(PastVersion { version, at, reason, cause, .. }: &PastVersion, change: Change) -> RetainedChange {
    let mut message = json!({ "version": version, "at": at, "reason": reason });
    cause.iter().for_each(|cause| message["cause"] = cause.as_str().into());
    let mut json = Vec::new();
    change.write_json(&mut json);
    RetainedChange { message, json, cursor: Cursor::START }
}
