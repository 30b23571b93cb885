//! What a comparison needs from a feed's row.

use feedmill_diff::{Blocks, ChangeBuffer, Context, Guarding, Merging, Previous, Report};
use feedmill_model::{Error, ScanHold, Time};
use feedmill_spool::Part;
use feedmill_store::{Feed, Reading};

use crate::FeedSpec;

/// The stored snapshot that a body is compared with.
#[derive(Default)]
pub struct Stored {
    pub head: Option<Vec<u8>>,
    pub merge_head: Option<Vec<u8>>,
    good_at: Option<Time>,
    version: i64,
    hold: Option<ScanHold>,
}

impl Stored {
    pub fn of(feed: &Feed, reading: Option<&Reading>) -> Stored {
        Stored {
            head: reading.and_then(|reading| reading.head.clone()),
            merge_head: reading.and_then(|reading| reading.merge_head.clone()),
            good_at: feed.state.good_at,
            version: feed.version,
            hold: feed.state.scan_hold.clone(),
        }
    }

    /// `cx` with a version above that of the feed's latest message.
    pub fn context<'a>(&self, cx: &Context<'a>) -> Context<'a> {
        Context { version: cx.version.max(self.version + 1), ..*cx }
    }

    /// Compares `part` with this snapshot.
    pub fn scan(
        &self,
        cx: &Context,
        spec: &FeedSpec,
        part: Part,
        unconditional: bool,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeBuffer,
    ) -> Result<Report, Error> {
        let scanned_at = self.good_at.unwrap_or(cx.now);
        let guards = Some(Guarding { settings: &spec.settings, hold: self.hold.as_ref() });
        let previous = self.head.as_deref().map(|head| Previous { head, scanned_at, guards });
        let cx = &self.context(cx);
        let read = spec.read()?;
        match self.merge_head.as_deref() {
            None => feedmill_diff::scan(cx, read, part, previous, unconditional, blocks, changes),
            head => Merging { cx, read, head }.scan(part, previous, unconditional, blocks, changes),
        }
    }
}
