//! A change to some of a feed's settings.

use serde_json::{Map, Value};

use crate::{Error, Setting, Settings};

/// A JSON merge patch of settings: `null` removes a setting or an entry of a table, and anything else is set.
#[derive(Clone, Default, PartialEq)]
pub struct Patch(pub Map<String, Value>);

impl Patch {
    /// Returns `settings` with the patch applied. Each setting that it names is checked as if it had been typed.
    pub fn apply(&self, settings: &Settings) -> Result<Settings, Error> {
        let mut kept = serde_json::to_value(settings).expect("settings have only text keys");
        let mut patched = Settings::default();
        for (name, change) in &self.0 {
            Setting::named(name)?;
            let mut value = kept[name].take();
            json_patch::merge(&mut value, change);
            if !value.is_null() {
                patched = Settings::parse_one(name, value)?.or(&patched);
            }
        }
        let mut kept: Settings = serde_json::from_value(kept).expect("settings read back what they wrote");
        kept.expand_variables()?;
        let patched = patched.or(&kept);
        if patched.id != settings.id {
            return Err(Error::bad_setting(
                "id",
                "it cannot be changed",
                "add a new feed, and remove this one",
            ));
        }
        Ok(patched)
    }
}

/// Shows only the names, since the values may be secrets.
impl std::fmt::Debug for Patch {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_list().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(change: Value) -> Result<Value, String> {
        let own = json!({"id": "a", "ignore": ["x"], "password": "p", "headers": {"A": "1", "B": "2"}});
        let settings =
            Patch(change.as_object().unwrap().clone()).apply(&serde_json::from_value(own).unwrap());
        settings.map(|settings| serde_json::to_value(settings).unwrap()).map_err(|error| error.message)
    }

    #[test]
    fn a_patch_sets_removes_and_merges_and_keeps_the_rest() {
        let change = json!({"every": "15m", "ignore": null, "headers": {"A": null, "C": "3"}});
        let expected = json!({"id": "a", "every": "15m", "password": "p", "headers": {"B": "2", "C": "3"}});
        assert_eq!(patched(change), Ok(expected));
    }

    #[test]
    fn a_patch_is_checked_like_typed_settings() {
        for (change, cause) in [
            (json!({"ignor": null}), "unknown setting `ignor`"),
            (json!({"id": "b"}), "`id`: it cannot be changed"),
            (json!({"password": "***"}), "`password`: it has ***"),
            (json!({"headers": {"A": "***"}}), "`headers`: it has ***"),
            (json!({"url": "https://a.example/f?key=***"}), "`url`: it has ***"),
            (json!({"password": {"with_variables": "${HOME}"}}), "`password`: it must be text"),
        ] {
            assert!(patched(change.clone()).unwrap_err().starts_with(cause), "{change}");
        }
    }
}
