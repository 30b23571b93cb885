//! The settings that a feed inherits: those of its profile, and then the defaults.

use std::collections::BTreeMap;

use crate::{Error, Settings, closest};

/// The `[defaults]` and `[profiles]` tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
    /// The settings of every feed.
    pub settings: Settings,
    /// The settings of the feeds that name each profile.
    pub profiles: BTreeMap<String, Settings>,
}

impl Defaults {
    /// A feed's own settings with those that it inherits. It fails if the feed's profile does not exist.
    pub fn apply(&self, mut own: Settings) -> Result<Settings, Error> {
        let Some(name) = own.profile.as_ref().or(self.settings.profile.as_ref()) else {
            return Ok(own.or(&self.settings));
        };
        let profile = self.profiles.get(name).ok_or_else(|| self.unknown_profile(name))?;
        if let (Some(own), Some(inherited)) = (&mut own.fields, &profile.fields) {
            *own = inherited.clone().into_iter().chain(std::mem::take(own)).collect();
        }
        Ok(own.or(profile).or(&self.settings))
    }

    /// Like [`apply`](Self::apply), but a profile that does not exist adds nothing.
    pub fn apply_known(&self, own: &Settings) -> Settings {
        self.apply(own.clone()).unwrap_or_else(|_| own.clone().or(&self.settings))
    }

    fn unknown_profile(&self, name: &str) -> Error {
        let hint = match closest(name, self.profiles.keys().map(String::as_str)) {
            Some(known) => format!("did you mean {known:?}?"),
            None => "define it under [profiles.NAME] in the daemon's config file".to_owned(),
        };
        Error::bad_setting("profile", &format!("there is no profile {:?}", crate::clip(name, 60)), &hint)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_feed_beats_its_profile_which_beats_the_defaults_and_fields_merge_by_name() {
        let parse = |value: Value| serde_json::from_value::<Settings>(value).unwrap();
        let profile = parse(json!({"every": "2h", "key": "b", "fields": {"x": "p", "y": "p"}}));
        let settings = parse(json!({"every": "3h", "key": "c", "timeout": "1m", "fields": {"z": "d"}}));
        let defaults = Defaults { settings, profiles: [("shop".to_owned(), profile)].into() };
        let own = json!({"profile": "shop", "every": "1h", "fields": {"y": "own"}});
        let expected = json!({"profile": "shop", "every": "1h", "key": "b", "timeout": "1m", "fields": {"x": "p", "y": "own"}});
        assert_eq!(defaults.apply(parse(own)), Ok(parse(expected)));
        let error = defaults.apply(parse(json!({"profile": "shops"}))).unwrap_err();
        assert_eq!(error.hint.as_deref(), Some("did you mean \"shop\"?"));
    }
}
