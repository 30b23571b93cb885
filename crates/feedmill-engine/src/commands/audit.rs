//! What the audit log records of a command.

use feedmill_model::{Decision, Defaults, Settings, Verb};
use feedmill_store::{Audited, StoredFeed};
use serde_json::{Map, Value, json};

/// What the audit log records of a verb, given the feed as it was before. Scans are routine, and an override has
/// an entry of its own.
pub fn audited<'a>(feed: &'a StoredFeed, verb: &Verb) -> Option<Audited<'a>> {
    let (before, after) = match verb {
        Verb::Scan | Verb::Override(_) => return None,
        Verb::Remove => return Some(settings_changed(verb.op(), feed.id(), Some(&feed.own_settings), None)),
        Verb::RemoveWithRecords => {
            let removed = settings_changed(verb.op(), feed.id(), Some(&feed.own_settings), None);
            (removed.before, json!({ "send_removals": true }))
        }
        Verb::Pause | Verb::Resume => {
            (json!({ "paused": feed.paused }), json!({ "paused": *verb == Verb::Pause }))
        }
        Verb::Approve(Decision { version, keys }) | Verb::Reject(Decision { version, keys }) => {
            let [removals, records] = [&feed.state.hold, &feed.state.record_hold]
                .map(|hold| hold.as_ref().map_or(0, |hold| hold.keys));
            let held_scan = feed.state.scan_hold.is_some();
            let mut decided = json!({ "version": version.unwrap_or(feed.version) });
            keys.iter().for_each(|keys| decided["keys"] = json!(keys));
            (json!({ "held_removals": removals, "held_records": records, "held_scan": held_scan }), decided)
        }
        Verb::Resync => (Value::Null, Value::Null),
    };
    Some(Audited { op: verb.op(), feed: Some(feed.id()), before, after })
}

/// The settings that differ, masked. A side is null if the feed does not exist then.
pub fn settings_changed<'a>(
    op: &'static str,
    feed: &'a str,
    before: Option<&Settings>,
    after: Option<&Settings>,
) -> Audited<'a> {
    let shown = |side: Option<&Settings>, other| side.map(|side| differing(side, other)).into();
    Audited { op, feed: Some(feed), before: shown(before, after), after: shown(after, before) }
}

/// The same for `[defaults]` and each profile.
pub fn defaults_changed(before: &Defaults, after: &Defaults) -> Audited<'static> {
    let shown = |side: &Defaults, other: &Defaults| {
        let changed =
            side.profiles.iter().filter(|(name, profile)| other.profiles.get(*name) != Some(profile));
        let profiles: Map<_, _> = changed
            .map(|(name, profile)| (name.clone(), differing(profile, other.profiles.get(name))))
            .collect();
        json!({ "defaults": differing(&side.settings, Some(&other.settings)), "profiles": profiles })
    };
    Audited { op: "defaults", feed: None, before: shown(before, after), after: shown(after, before) }
}

/// They are compared before they are masked, so that a secret that was replaced is listed too.
fn differing(side: &Settings, other: Option<&Settings>) -> Value {
    let mut shown = json!(side.clone().masked());
    if let (Some(shown), Some(other)) = (shown.as_object_mut(), other) {
        let [side, other] = [json!(side), json!(other)];
        shown.retain(|name, _| side[name] != other[name]);
    }
    shown
}
