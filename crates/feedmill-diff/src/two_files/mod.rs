//! Compares two feeds with each other, without any stored state.

mod compare;
mod old;

use std::collections::HashSet;

use feedmill_model::{Code, Error, Share};
use feedmill_read::{ReadSpec, open_watched};
use feedmill_spool::Part;

use self::compare::{Compared, compare};
use self::old::OldFeed;
use crate::context::meter::Meter;
use crate::context::open_options;
use crate::scan::{self, Previous};
use crate::{ChangeBuffer, CompareSpec, Context, Report, Result, ScratchBlocks};

/// Writes the changes that turn the `old` feed into the `new` one.
///
/// No removal is held, and a key that `new` lacks is removed whatever the feed's mode.
pub fn diff(
    cx: &Context,
    read: &ReadSpec,
    old: Part,
    new: Part,
    changes: &mut dyn ChangeBuffer,
) -> Result<Report> {
    if read.may_expand_or_drop() {
        return through_snapshot(cx, read, old, new, changes);
    }
    let meter = &Meter::new(cx);
    let watch = &|load| meter.reader(load);
    let open = |part: &Part, identity| {
        open_watched(part.try_clone()?, open_options(cx, read, identity), &mut Vec::new(), watch)
    };
    let stream = open(&old, None).map_err(in_feed("old"))?;
    if stream.identity().key.is_empty() {
        drop(stream);
        return through_snapshot(cx, read, old, new, changes);
    }
    let old = OldFeed::read(cx, meter, stream).map_err(in_feed("old"))?;
    let mut kept = HashSet::new();
    loop {
        let stream =
            open(&new, (!old.records.is_empty()).then_some(&old.identity)).map_err(in_feed("new"))?;
        let Compared { report, wrongly_updated } =
            compare(cx, meter, &old, stream, &kept, changes).map_err(in_feed("new"))?;
        if wrongly_updated.is_empty() {
            return Ok(report);
        }
        kept.extend(wrongly_updated);
        changes.discard()?;
    }
}

/// Adds to an error's place which of the two feeds it is in. The budget's refusal is about neither.
fn in_feed(name: &str) -> impl Fn(Error) -> Error {
    move |error| {
        if error.code == Code::Busy {
            return error;
        }
        let place = error.place.as_ref().map_or(String::new(), |place| format!("{place} of "));
        error.at(format!("{place}the {name} feed"))
    }
}

/// Compares two feeds through a temporary snapshot, which is needed to match news entries, and to count records
/// that are expanded or dropped.
fn through_snapshot(
    cx: &Context,
    read: &ReadSpec,
    old: Part,
    new: Part,
    changes: &mut dyn ChangeBuffer,
) -> Result<Report> {
    let spec = CompareSpec { max_removed: Share { percent: 100.0 }, ..cx.spec };
    let cx = &Context { spec, ..*cx };
    let mut blocks = ScratchBlocks::new(cx.spool);
    let first = scan::compare_whole(cx, read, old, None, &mut blocks, changes).map_err(in_feed("old"))?;
    let previous = Previous { head: &first.head.unwrap_or_default(), scanned_at: cx.now, guards: None };
    scan::compare_whole(cx, read, new, Some(previous), &mut blocks, changes).map_err(in_feed("new"))
}
