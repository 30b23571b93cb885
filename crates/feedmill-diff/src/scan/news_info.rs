//! What a news feed says about itself, and about when it changes.

use feedmill_model::{Reason, Time};
use feedmill_read::Info;
use serde_json::Value;
use twox_hash::XxHash3_64;

use crate::snapshot::{Head, Index};
use crate::{Cadence, Context, RECENT_ENTRIES, Report};

pub fn cadence(info: &Info, index: &Index) -> Cadence {
    let times =
        index.live().map(|(slot, _)| Time(index.entry_hashes(slot).published)).filter(|time| time.0 != 0);
    let mut published: Vec<_> = times.collect();
    published.sort_unstable();
    published.dedup();
    published.drain(..published.len().saturating_sub(RECENT_ENTRIES));
    Cadence { ttl: info.ttl, is_complete: info.is_complete, published }
}

/// Reports what a news feed says about itself, and its new address, if they differ from the last scan's.
pub fn note_info(cx: &Context, info: Option<Info>, head: &mut Head, report: &mut Report) {
    if report.reason == Reason::First {
        report.info = Some(Value::Object(Default::default()));
    }
    let Some(info) = info else { return };
    let mut fields = Value::Object(info.fields);
    cx.redactor.info(&mut fields);
    let hash = XxHash3_64::oneshot(fields.to_string().as_bytes());
    // An upgrade sends nothing by itself, so the fields that the first release lacked wait for a real change.
    let is_only_upgraded =
        head.info == info.first_release_hash && head.info_is_of_first_release && report.stats.changes() == 0;
    head.info_is_of_first_release = is_only_upgraded;
    if !is_only_upgraded && std::mem::replace(&mut head.info, hash) != hash {
        report.info = Some(fields);
    }
    let new_feed_url = info.new_feed_url.map(|url| cx.redactor.with_references(url));
    let earlier = std::mem::replace(&mut head.new_feed_url, new_feed_url.clone());
    if earlier.map(|url| cx.redactor.with_references(url)) != new_feed_url {
        report.new_feed_url = new_feed_url;
    }
}
