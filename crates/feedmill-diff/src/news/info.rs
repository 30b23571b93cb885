//! What a news feed says about itself, and about when it changes.

use feedmill_model::{FeedLinks, Reason, Time};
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
    let [own, hub, guid] = ["self", "hub", "guid"].map(|name| fields[name].as_str().map(str::to_owned));
    report.links = FeedLinks { own, hub, guid };
    // Fields that the app was never told of are no news by themselves, and wait for a real change.
    let is_as_told = !head.info_fields.is_empty()
        && report.stats.changes() == 0
        && head.info == hash_of(&only(&fields, &head.info_fields));
    if !is_as_told {
        head.info_fields.clear();
        let hash = hash_of(&fields);
        if std::mem::replace(&mut head.info, hash) != hash {
            report.info = Some(fields);
        }
    }
    let new_feed_url = info.new_feed_url.map(|url| cx.redactor.with_references(url));
    let earlier = std::mem::replace(&mut head.new_feed_url, new_feed_url.clone());
    if earlier.map(|url| cx.redactor.with_references(url)) != new_feed_url {
        report.new_feed_url = new_feed_url;
    }
}

fn hash_of(fields: &Value) -> u64 {
    XxHash3_64::oneshot(fields.to_string().as_bytes())
}

fn only(fields: &Value, names: &[String]) -> Value {
    names.iter().filter_map(|name| Some((name, fields.get(name)?.clone()))).collect()
}
