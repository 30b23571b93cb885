//! The unchecked values of the file, the variables and the flags, and how they become checked tables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use feedmill_engine::FeedSpec;
use feedmill_engine::commands::FeedList;
use feedmill_model::{Author, Defaults, Error, Route, SETTINGS, Settings, closest};
use feedmill_queue::SinkConfig;
use feedmill_store::Location;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::keys::{Variables, config_error, keys, unknown_key};
use super::tables::tables;
use super::templates::Templates;
use super::text;

#[derive(Default)]
pub struct RawConfig {
    /// Of two values for one key, the later is used.
    pub values: Vec<RawValue>,
    pub feeds: FeedList,
    /// The file and line of each feed.
    pub feed_places: Vec<String>,
    /// Each profile with its file and line.
    pub profiles: Vec<(String, Settings, String)>,
    /// Each route with its file and line.
    pub routes: Vec<(Route, String)>,
    pub errors: Vec<Error>,
}

#[derive(Clone)]
pub struct RawValue {
    /// Such as `sink.url`.
    pub key: String,
    /// A variable's text may be meant as a number or a list, so the first candidate that fits is taken.
    pub candidates: Vec<Value>,
    pub templates: Templates,
    pub place: String,
    /// Where a relative path starts.
    pub folder: PathBuf,
}

impl RawValue {
    pub fn from_text(key: &str, text: String, place: &str) -> RawValue {
        RawValue {
            key: key.to_owned(),
            candidates: text::candidates(text),
            templates: Templates::default(),
            place: place.to_owned(),
            folder: PathBuf::new(),
        }
    }
}

pub const PATH_KEYS: [&str; 5] =
    ["fetch.ca_file", "fetch.spool", "sink.ca_file", "sink.cert_file", "sink.key_file"];

impl RawConfig {
    /// Adds each `FEEDMILL_TABLE_KEY`, and returns a warning for each that looks like a typo. Others are ignored,
    /// because Kubernetes sets variables such as `FEEDMILL_PORT` for a service of that name.
    pub fn add_variables(&mut self, variables: &Variables) -> Vec<String> {
        let mut keys = vec!["database".to_owned()];
        for (table, defaults) in tables() {
            keys.extend(defaults.keys().map(|key| format!("{table}.{key}")));
        }
        keys.extend(SETTINGS.iter().map(|setting| format!("defaults.{}", setting.name)));
        let names: Vec<String> = keys.iter().map(|key| key.replace('.', "_").to_uppercase()).collect();

        let mut warnings = Vec::new();
        for (variable, text) in variables.iter().filter(|(_, text)| !text.is_empty()) {
            let Some(name) = variable.strip_prefix("FEEDMILL_") else { continue };
            if let Some(index) = names.iter().position(|known| known == name) {
                self.values.push(RawValue::from_text(&keys[index], text.clone(), variable));
            } else if let Some(meant) = closest(name, names.iter().map(String::as_str)) {
                warnings.push(format!("{variable} is no setting; did you mean FEEDMILL_{meant}?"));
            }
        }
        warnings
    }

    /// The last value of each key of a table, under its name within the table.
    fn entries(&self, table: &str) -> Vec<(String, RawValue)> {
        let named = |entry: &RawValue| {
            Some((entry.key.strip_prefix(table)?.strip_prefix('.')?.to_owned(), entry.clone()))
        };
        let mut seen = HashSet::new();
        let latest_first =
            self.values.iter().rev().filter_map(named).filter(|(name, _)| seen.insert(name.clone()));
        let mut entries: Vec<_> = latest_first.collect();
        entries.reverse();
        entries
    }

    pub fn table<T: Default + Serialize + DeserializeOwned>(
        &mut self,
        table: &str,
        check: fn(&T) -> Vec<Error>,
    ) -> T {
        let (known, entries) = (keys::<T>(), self.entries(table));
        let mut good = Map::new();
        for (name, RawValue { key, candidates, place, folder, .. }) in entries.clone() {
            if !known.contains_key(&name) {
                self.errors.push(unknown_key(&key, &name, known.keys().map(String::as_str)).at(place));
                continue;
            }
            let fits =
                |value: &Value| serde_json::from_value::<T>(serde_json::json!({ &name: value })).map(drop);
            match candidates.iter().find(|value| fits(value).is_ok()) {
                Some(Value::String(path)) if PATH_KEYS.contains(&key.as_str()) => {
                    good.insert(name, folder.join(path).to_string_lossy().into());
                }
                Some(value) => drop(good.insert(name, value.clone())),
                None => {
                    let cause = candidates.first().and_then(|value| fits(value).err());
                    let cause = cause.map(|error| error.to_string()).unwrap_or_default();
                    let hint = match &known[&name] {
                        Value::Null => "docs/reference.md describes each key".to_owned(),
                        default => format!("the default is {default}"),
                    };
                    self.errors.push(config_error(format!("`{key}`: {cause}")).at(place).hint(hint));
                }
            }
        }
        let read: T = serde_json::from_value(good.into()).unwrap_or_default();
        for mut error in check(&read) {
            let is_about = |entry: &RawValue| error.message.starts_with(&format!("`{}", entry.key));
            let place =
                entries.iter().find(|(_, entry)| is_about(entry)).map(|(_, entry)| entry.place.clone());
            error.place = place.or(error.place);
            self.errors.push(error);
        }
        read
    }

    /// The defaults and the profiles. What has an error is reported here, and left out so that each feed does not
    /// report it again.
    pub fn defaults(&mut self) -> Defaults {
        let mut defaults = Defaults { settings: self.default_settings(), ..Defaults::default() };
        for (name, profile, place) in std::mem::take(&mut self.profiles) {
            let is_good = self.check_inherited(profile.clone().or(&defaults.settings), &place);
            defaults.profiles.insert(name, if is_good { profile } else { Settings::default() });
        }
        if let Err(error) = defaults.apply(Settings::default(), Author::ConfigFile) {
            self.errors.push(error.at("[defaults]"));
            defaults.settings.profile = None;
        }
        defaults
    }

    /// Checks settings with a stand-in URL, so that an error is found even when the file lists no feed.
    fn check_inherited(&mut self, settings: Settings, place: &str) -> bool {
        let any_feed = Settings { url: Some("https://feed.example".into()), ..settings };
        let errors = FeedSpec::resolve(any_feed).err().unwrap_or_default();
        let is_good = errors.is_empty();
        self.errors.extend(errors.into_iter().map(|error| error.at(place)));
        is_good
    }

    fn default_settings(&mut self) -> Settings {
        let mut defaults = Settings::default();
        for (name, RawValue { candidates, templates, place, .. }) in self.entries("defaults") {
            let read = match name.as_str() {
                "id" | "url" | "primary" | "join" => {
                    Err(config_error(format!("`{name}` cannot have a default"))
                        .hint("move it to a [[feeds]] block"))
                }
                _ => text::setting(&name, candidates).map(|setting| templates.attach_to(setting)),
            };
            match read {
                Ok(setting) => defaults = setting.or(&defaults),
                Err(error) => self.errors.push(error.at(place)),
            }
        }
        if self.check_inherited(defaults.clone(), "[defaults]") { defaults } else { Settings::default() }
    }

    pub fn check_routes(&mut self, sink: &SinkConfig, defaults: &Defaults) -> Vec<Route> {
        for (route, place) in &self.routes {
            let profiles = route.profiles.iter().flat_map(|names| &names.0);
            let unknown = profiles.filter(|name| !defaults.profiles.contains_key(*name)).map(|name| {
                config_error(format!("`routes.profiles`: there is no profile `{name}`"))
                    .hint(format!("add [profiles.{name}], or correct the name"))
            });
            self.errors
                .extend(sink.check_route(route).into_iter().chain(unknown).map(|error| error.at(place)));
        }
        self.routes.drain(..).map(|(route, _)| route).collect()
    }

    pub fn check_feeds(&mut self, defaults: &Defaults) -> FeedList {
        let feeds = std::mem::take(&mut self.feeds);
        let places = std::mem::take(&mut self.feed_places);
        let mut ids = HashSet::new();
        for (feed, place) in feeds.iter().zip(places) {
            let mut errors = Vec::new();
            match &feed.id {
                None => {
                    errors.push(config_error("this feed has no `id`").hint("name it, as in id = \"shop-42\""))
                }
                Some(id) if !ids.insert(id.clone()) => {
                    errors.push(
                        config_error(format!("two feeds have the id `{id}`"))
                            .hint("give each feed its own id"),
                    );
                }
                Some(_) => {}
            }
            let settings = defaults.apply(feed, Author::ConfigFile);
            let resolved = settings.map_err(|error| vec![error]).and_then(FeedSpec::resolve);
            errors.extend(resolved.err().unwrap_or_default());
            self.errors.extend(errors.into_iter().map(|error| error.at(&place)));
        }
        feeds
    }

    pub fn database(&mut self, variables: &Variables) -> Location {
        let found = match self.values.iter().rfind(|entry| entry.key == "database") {
            Some(entry) => match entry.candidates.iter().find_map(Value::as_str) {
                Some(text) => Location::parse(text, &entry.folder),
                None => {
                    Err(config_error("`database` must be text").hint("give a file path or a postgres:// URL"))
                }
            }
            .map_err(|error| error.at(&entry.place)),
            None => Ok(Location::Sqlite(state_folder(variables).join("feedmill.db"))),
        };
        found.unwrap_or_else(|error| {
            self.errors.push(error);
            Location::Sqlite(PathBuf::new())
        })
    }
}

/// systemd's state directory, else the user's. With no home at all, the working directory.
fn state_folder(variables: &Variables) -> PathBuf {
    let absolute = |name: &str| variables.get(name).map(Path::new).filter(|path| path.is_absolute());
    absolute("STATE_DIRECTORY")
        .map(Path::to_owned)
        .or_else(|| absolute("XDG_STATE_HOME").map(|state| state.join("feedmill")))
        .or_else(|| absolute("HOME").map(|home| home.join(".local/state/feedmill")))
        .unwrap_or_default()
}
