//! The CPU's part of a task that works from the snapshot.

use std::sync::Arc;

use feedmill_diff::{
    Blocks, ChangeWriter, Context, Covered, Merging, ReadSpec, Report, Why, approve, merge_inputs, merge_own,
    reject, remove_all, resync, with_sent_records,
};
use feedmill_model::{Code, Error, Settings};
use feedmill_spool::Part;
use feedmill_store::{Payload, PendingInput};
use tokio::runtime::Handle;

use crate::scan::cpu::CompareJob;
use crate::scan::snapshot::{Found, Stager};
use crate::spec::first_error;

/// What is done to a snapshot.
pub enum Replay {
    /// With the version, and the keys that it is limited to.
    Approve(i64, Option<Vec<String>>),
    Reject(i64, Option<Vec<String>>),
    RemoveAll(Option<Why>),
    /// With the number of further commands that each get an empty message.
    Resync(usize),
    /// Those inputs are merged into its records.
    Merge(Vec<PendingInput>),
}

pub struct ReplayJob {
    pub stager: Stager,
    pub replay: Replay,
    pub settings: Arc<Settings>,
}

impl CompareJob for ReplayJob {
    type Output = Found;

    fn run(&self, cx: &Context, _: Vec<Part>) -> Result<Found, Error> {
        let empty_messages = if let Replay::Resync(answers) = self.replay { Some(answers) } else { None };
        let versioned = &self.stager.stored.context(cx);
        let mut found =
            self.stager.run(cx, empty_messages, |blocks, changes| self.replay(versioned, blocks, changes))?;
        if let Replay::Merge(inputs) = &self.replay {
            found.changes.merged.clone_from(inputs);
        }
        Ok(found)
    }
}

impl ReplayJob {
    fn replay(
        &self,
        cx: &Context,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeWriter,
    ) -> Result<Report, Error> {
        let stored = &self.stager.stored;
        let merge_head = stored.merge_head.as_deref();
        let no_snapshot =
            || Error::new(Code::BadCommand, "the feed has no snapshot yet").hint("scan it first");
        let head = stored.head.as_deref().ok_or_else(no_snapshot);
        let read = || ReadSpec::resolve(&self.settings).map_err(first_error);
        let mut on_own = |work: &OwnWork| match (head.clone()?, merge_head) {
            (own, None) => work(own, blocks, changes),
            (own, head) => {
                let merging = Merging { cx, read: &read()?, head };
                merge_own(merging, own, blocks, changes, |blocks, changes| work(own, blocks, changes))
            }
        };
        match &self.replay {
            Replay::Approve(version, keys) => on_own(&|head, blocks, changes| {
                approve(cx, head, Covered { version: *version, keys: keys.as_deref() }, blocks, changes)
            }),
            Replay::Reject(version, keys) => on_own(&|head, blocks, _| {
                reject(cx, head, Covered { version: *version, keys: keys.as_deref() }, blocks)
            }),
            Replay::RemoveAll(why) => {
                on_own(&|head, blocks, changes| remove_all(cx, head, *why, blocks, changes))
            }
            Replay::Resync(_) => {
                let work =
                    |blocks: &mut dyn Blocks, own: &mut dyn ChangeWriter| resync(cx, head?, blocks, own);
                let (mut report, absent) = with_sent_records(merge_head, false, blocks, changes, work)?;
                report.stats.added -= absent;
                report.stats.stored -= absent;
                Ok(report)
            }
            Replay::Merge(pending) => {
                let inputs = Vec::from_iter(pending.iter().map(|pending| pending.input.clone()));
                let read_payload = |position: usize, id| {
                    Payload::lines(
                        &Handle::current()
                            .block_on(self.stager.store().payload_of(&pending[position], id))?,
                    )
                };
                let merging = Merging { cx, read: &read()?, head: merge_head };
                merge_inputs(merging, head.ok(), &inputs, &read_payload, blocks, changes)
            }
        }
    }
}

/// Work on a feed's own snapshot, which is given its head.
type OwnWork<'a> = dyn Fn(&[u8], &mut dyn Blocks, &mut dyn ChangeWriter) -> Result<Report, Error> + 'a;
