//! Lists what changed in a span of time, with a JSON line for each field.

use std::ops::Range;

use feedmill_diff::{Change, ChangeWriter, Only, Op, View, fields, with_changes, write_string};
use feedmill_model::{Error, Time};
use feedmill_store::{PastVersion, SnapshotReader};

use super::past::{PastReader, is_first_scan};
use crate::task::run_blocking;

/// What to do if a feed's history starts after the span does.
#[derive(Clone, Copy, PartialEq)]
pub enum IfNotKept {
    /// Write nothing, and fail.
    Fail,
    /// Write what there is.
    WriteRest,
}

/// Writes a feed's changes within `span` to `out`, oldest first. It returns why some are missing, if they are.
pub async fn field_changes<W: FnMut(&[u8]) -> Result<(), Error> + Send + 'static>(
    snapshot: SnapshotReader,
    span: Range<Time>,
    if_not_kept: IfNotKept,
    now: Time,
    mut out: W,
) -> Result<Option<Error>, Error> {
    run_blocking(move || {
        let feed = snapshot.feed.id().to_owned();
        let mut reader = PastReader::new(snapshot);
        let kept = reader.kept(now)?;
        // The error shows the history's start without its fraction, and that time must then be accepted.
        let is_cut = span.start.0 < kept.since.0 - kept.since.0 % 1000 && !kept.is_whole();
        let missing = is_cut.then(|| reader.not_kept(&kept));
        if let Some(error) = missing.clone().filter(|_| if_not_kept == IfNotKept::Fail) {
            return Err(error);
        }
        let [start, end] =
            [span.start, span.end].map(|time| kept.versions.partition_point(|it| it.at < time));
        let versions = &kept.versions[start..end.max(start)];
        let mut lines =
            FieldLines { feed: &feed, version: None, start: Vec::new(), line: Vec::new(), out: &mut out };
        if let Some(first) = versions.first().filter(|first| is_first_scan(first)) {
            let undo = Some(reader.undo(&kept.versions, None)?);
            lines.begin(first);
            reader
                .write(View { only: Only::All, search: None, undo, within: None, page: None }, &mut lines)?;
        }
        reader.for_each_payload(versions, None, |version, text| {
            lines.begin(version);
            with_changes(text, |changes| changes.iter().try_for_each(|change| lines.write(*change)))
        })?;
        Ok(missing)
    })
    .await
}

struct FieldLines<'a, W> {
    feed: &'a str,
    version: Option<i64>,
    /// How each line of that version starts.
    start: Vec<u8>,
    line: Vec<u8>,
    out: &'a mut W,
}

impl<W> FieldLines<'_, W> {
    fn begin(&mut self, version: &PastVersion) {
        if self.version.replace(version.version) != Some(version.version) {
            self.start = format!(r#"{{"at":"{}","feed":"#, version.at).into_bytes();
            write_string(self.feed, &mut self.start);
        }
    }
}

impl<W: FnMut(&[u8]) -> Result<(), Error> + Send> ChangeWriter for FieldLines<'_, W> {
    /// A record without an operation is one of the first scan's.
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        let op = change.op.unwrap_or(Op::Added);
        let mut current = Vec::from_iter(change.previous.iter().flat_map(|_| fields(change.record)));
        current.sort_unstable();
        self.line.clear();
        for (name, value) in fields(change.previous.unwrap_or(change.record)) {
            let new = || current.binary_search_by(|(own, _)| own.cmp(&name)).ok().map(|at| current[at].1);
            let (old, new) = match op {
                Op::Added => (None, Some(value)),
                Op::Updated => (Some(value), new()),
                Op::Removed => (Some(value), None),
            };
            let line = &mut self.line;
            line.extend_from_slice(&self.start);
            for (label, text) in
                [(r#","key":"#, change.key), (r#","op":"#, op.as_str()), (r#","field":"#, &name)]
            {
                line.extend_from_slice(label.as_bytes());
                write_string(text, line);
            }
            for (label, value) in [(r#","old":"#, old), (r#","new":"#, new)] {
                line.extend_from_slice(label.as_bytes());
                write_as_text(value.unwrap_or(b"null"), line);
            }
            line.extend_from_slice(b"}\n");
        }
        (self.out)(&self.line)
    }
}

/// Any value but a text becomes the text of its JSON, so that a column has one type.
fn write_as_text(value: &[u8], out: &mut Vec<u8>) {
    match value {
        [b'"', ..] | b"null" => out.extend_from_slice(value),
        _ => write_string(&String::from_utf8_lossy(value), out),
    }
}
