//! What a comparison needs from a feed's row.

use feedmill_diff::{Blocks, ChangeWriter, Context, Guarding, Previous, Report};
use feedmill_model::{Error, Redactor, ScanHold, Settings, Time};
use feedmill_spool::Part;
use feedmill_store::Feed;

use crate::FeedSpec;

/// The stored snapshot that a body is compared with.
#[derive(Default)]
pub struct Stored {
    pub head: Option<Vec<u8>>,
    good_at: Option<Time>,
    version: i64,
    hold: Option<ScanHold>,
}

impl Stored {
    pub fn of(feed: &Feed) -> Stored {
        Stored {
            head: feed.head.clone(),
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
        changes: &mut dyn ChangeWriter,
    ) -> Result<Report, Error> {
        let scanned_at = self.good_at.unwrap_or(cx.now);
        let decimal = spec.settings.decimal.as_ref().and_then(|separator| separator.chars().next());
        let guards = Guarding { guards: spec.settings.guards(), decimal, hold: self.hold.as_ref() };
        let previous = self.head.as_deref().map(|head| Previous { head, scanned_at, guards });
        let cx = &self.context(cx);
        let mut report =
            feedmill_diff::scan(cx, spec.read()?, part, previous, unconditional, blocks, changes)?;
        redact_report(&mut report, &spec.settings);
        Ok(report)
    }
}

/// Takes the feed's secrets out of all that a report quotes from it, apart from the records.
pub fn redact_report(report: &mut Report, settings: &Settings) {
    if report.problems.samples.is_empty() && report.info.is_none() && report.new_feed_url.is_none() {
        return;
    }
    let redactor = Redactor::new(settings);
    report.problems.samples.iter_mut().chain(&mut report.problem_list).for_each(|it| redactor.problem(it));
    report.info.iter_mut().for_each(|info| redactor.info(info));
    report.new_feed_url = report.new_feed_url.take().map(|url| redactor.with_references(url));
}
