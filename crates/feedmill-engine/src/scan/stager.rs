//! Connects a comparison to the database.

use std::sync::Arc;

use feedmill_diff::{Blocks, ChangeBuffer, Context, Report};
use feedmill_model::{Error, Reason};
use feedmill_store::{Lease, Node, PayloadEncoder, ProblemList, Staged};
use tokio::runtime::Handle;

use super::conclude::Changes;
use super::control::Progress;
use super::payloads::PayloadWriter;
use super::staging::Staging;
use super::stored::Stored;
use crate::spec::meta_bytes;

/// Gives a comparison the leased feed's stored blocks, and stages the blocks and changes that it writes.
pub struct Stager {
    pub node: Node,
    pub batch: usize,
    pub progress: Arc<Progress>,
    /// How many messages without changes to add at the end.
    pub empty_messages: usize,
}

impl Stager {
    /// Returns what was found, and the blobs that are left to write.
    pub fn run(
        &self,
        lease: &mut Lease,
        cx: &Context,
        compare: impl FnOnce(&Stored, &mut dyn Blocks, &mut dyn ChangeBuffer) -> Result<Report, Error>,
    ) -> Result<(Changes, Staged), Error> {
        // An earlier attempt may have been stopped for outgrowing its memory.
        Handle::current().block_on(self.node.discard_staged(lease))?;
        let stored = Stored::of(&lease.feed);
        let encoder = PayloadEncoder::new(self.batch, meta_bytes(&lease.feed.settings));
        let staging = Staging::new(&self.node, lease, &self.progress);
        let mut writer = PayloadWriter::new(&staging, encoder);
        let mut report = compare(&stored, &mut &staging, &mut writer)?;
        // A whole snapshot is sent even when it is empty, so that the app can drop its older rows.
        let is_whole =
            report.reason != Reason::Scan && !report.is_baseline && report.verdict.hold().is_none();
        let payloads = writer.finish(is_whole, self.empty_messages)?;
        let blobs = staging.finish()?;
        let problems = ProblemList::encode(&std::mem::take(&mut report.problem_list));
        Ok((Changes { report, payloads, problems, version: stored.context(cx).version }, blobs))
    }
}
