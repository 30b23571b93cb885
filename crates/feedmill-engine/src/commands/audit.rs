//! What the audit log records of a change of settings.

use feedmill_model::{Defaults, Settings};
use feedmill_store::Audited;
use serde_json::{Map, Value, json};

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
