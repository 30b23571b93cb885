//! A change to some of a feed's settings.

use serde_json::{Map, Value};

use super::secrets::MASK;
use super::secrets::mask::unmask_url;
use crate::{Error, Setting, Settings};

/// A JSON merge patch of settings: `null` removes a setting or an entry of a table, and anything else is set.
#[derive(Clone, Default, PartialEq)]
pub struct Patch(pub Map<String, Value>);

impl Patch {
    /// Returns `settings` with the patch applied. Each setting that it names is checked as if it had been typed, and
    /// no stored credential may follow it to another origin.
    pub fn apply(&self, settings: &Settings) -> Result<Settings, Error> {
        settings.changed_by(|settings| self.merge_into(settings))
    }

    fn merge_into(&self, settings: &Settings) -> Result<Settings, Error> {
        let mut kept = serde_json::to_value(settings).expect("settings have only text keys");
        let mut patched = Settings::default();
        for (name, change) in &self.0 {
            Setting::named(name)?;
            let mut value = kept[name].take();
            json_patch::merge(&mut value, change);
            // A URL is only ever shown masked, so that is the form in which people edit it.
            if let Some(typed) = value.as_str().filter(|typed| name == "url" && typed.contains(MASK))
                && settings.url().template().is_none()
            {
                value = unmask_url(typed, settings.url().expose()).map_or(value, Value::from);
            }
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
    fn a_stored_credential_does_not_follow_a_patch_to_another_origin() {
        let oauth2 = json!({"token_url": "https://id.example/t", "client_id": "i", "client_secret": "s"});
        let headers = json!({"Accept": "text/csv", "X-Key": "k"});
        let stored = json!({"url": "http://a.example/f", "username": "u", "password": "p", "ssh_key": "k",
            "headers": headers, "oauth2": oauth2, "body": {"query": "q", "api_key": "k"}});
        let kept = |change: Value| {
            let result = Patch(change.as_object().unwrap().clone())
                .apply(&serde_json::from_value(stored.clone()).unwrap());
            result.err().map(|error| error.message.split_once("the stored ").unwrap().1.replace('`', ""))
        };
        let all = "api_key, X-Key, username, password, client_id, client_secret, ssh_key";
        for url in
            ["http://b.example/f", "http://a.example:8080/f", "ftp://a.example/f", "https://a.example:80/f"]
        {
            assert_eq!(kept(json!({"url": url})).as_deref(), Some(all), "{url}");
        }
        for url in ["http://A.example:80/g?x=1", "https://a.example/f", "local.csv"] {
            assert_eq!(kept(json!({"url": url})), None, "{url}");
        }
        let moved = json!({"oauth2": {"token_url": "https://b.example/t", "client_id": "j"}});
        assert_eq!(kept(moved).as_deref(), Some("client_secret"));
        let given_or_removed = json!({"url": "http://b.example/f", "username": "u", "password": "p", "ssh_key": null,
            "headers": {"X-Key": null}, "oauth2": null, "body": {"api_key": "other"}});
        assert_eq!(kept(given_or_removed), None);
    }

    #[test]
    fn a_mask_in_a_url_keeps_the_stored_value_on_the_same_origin_only() {
        let stored =
            json!({"url": "https://ann:pw@a.example/key/summer/f?limit=250&token=t1&token=t2&lang=de"});
        let url = |typed: &str| {
            let patch = Patch(Map::from_iter([("url".to_owned(), typed.into())]));
            let settings = patch.apply(&serde_json::from_value(stored.clone()).unwrap());
            settings.ok().map(|settings| settings.url().expose().to_owned())
        };
        assert_eq!(
            url("https://ann:***@a.example/key/***/g?limit=50&token=***&token=***&lang=fr").unwrap(),
            "https://ann:pw@a.example/key/summer/g?limit=50&token=t1&token=t2&lang=fr"
        );
        for typed in
            ["https://b.example/f?token=***", "http://a.example/f?token=***", "https://a.example/f?other=***"]
        {
            assert_eq!(url(typed), None, "{typed}");
        }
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
