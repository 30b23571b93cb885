//! Compares two feeds with each other, without any stored state.

mod compare;
mod old;

use feedmill_model::{Code, Error, Identity, Mode, Share};
use feedmill_read::{ReadSpec, RecordStream, open_watched};
use feedmill_spool::Part;

use self::compare::compare;
use self::old::OldFeed;
use crate::context::open_options;
use crate::meter::Meter;
use crate::scan::{self, RunOptions};
use crate::snapshot::Snapshot;
use crate::{ChangeWriter, CompareSpec, Context, Report, Result, ScratchBlocks};

/// Writes the changes that turn the `old` feed into the `new` one.
///
/// No removal is held, and a key that `new` lacks is removed whatever the feed's mode.
pub fn diff(
    cx: &Context,
    read: &ReadSpec,
    old: Part,
    new: Part,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let meter = &Meter::new(cx);
    let watch = &|load| meter.reader(load);
    let old =
        open_watched(old, open_options(cx, read, None), &mut Vec::new(), watch).map_err(in_feed("old"))?;
    let open_new = |identity: Option<&Identity>| {
        open_watched(new, open_options(cx, read, identity), &mut Vec::new(), watch)
    };
    if old.identity().key.is_empty() || read.may_expand_or_drop() {
        return through_snapshot(cx, meter, old, open_new, changes);
    }
    let identity = old.identity().clone();
    let old = OldFeed::read(cx, meter, old).map_err(in_feed("old"))?;
    let new = open_new((!old.records.is_empty()).then_some(&identity)).map_err(in_feed("new"))?;
    compare(cx, meter, &old, new, changes).map_err(in_feed("new"))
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
fn through_snapshot<'a>(
    cx: &Context,
    meter: &Meter,
    old: Box<dyn RecordStream + 'a>,
    open_new: impl FnOnce(Option<&Identity>) -> Result<Box<dyn RecordStream + 'a>>,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let spec = CompareSpec { max_removed: Share { percent: 100.0 }, ..cx.spec };
    let (cx, mut blocks) = (&Context { spec, ..*cx }, ScratchBlocks::new(cx.spool));
    let empty = Snapshot::new(cx.seed, &mut blocks);
    let (release, guards) = (scan::Release::Due, Default::default());
    let options =
        RunOptions { is_baseline: true, backfill_before: None, release, guards, mode: None, source: None };
    let first = scan::run(cx, meter, old, empty, options, changes).map_err(in_feed("old"))?;
    let snapshot =
        Snapshot::load(&first.head.unwrap_or_default(), &mut blocks, &|bytes| meter.tables(bytes))?;
    let new = open_new(first.identity.as_ref()).map_err(in_feed("new"))?;
    scan::run(
        cx,
        meter,
        new,
        snapshot,
        RunOptions { is_baseline: false, mode: Some(Mode::Full), ..options },
        changes,
    )
    .map_err(in_feed("new"))
}
