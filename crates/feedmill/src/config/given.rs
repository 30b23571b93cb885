//! Everything that the file, the variables and the flags gave, and how it becomes checked tables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use feedmill_model::{Error, Settings};
use feedmill_store::Location;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Feeds, Variables, config_error, keys, loose};

/// Of two values for a key, the later wins.
#[derive(Default)]
pub struct Given {
    pub values: Vec<Entry>,
    /// Each feed with its place.
    pub feeds: Vec<(Box<str>, String)>,
    pub errors: Vec<Error>,
}

#[derive(Clone)]
pub struct Entry {
    /// Such as `sink.url`.
    pub key: String,
    /// A variable's text may be meant as a number or a list, so the first reading that fits is taken.
    pub readings: Vec<Value>,
    pub place: String,
    /// Where a relative path starts.
    pub folder: PathBuf,
}

impl Entry {
    pub fn from_text(key: &str, text: String, place: &str) -> Entry {
        Entry {
            key: key.to_owned(),
            readings: loose::readings(text),
            place: place.to_owned(),
            folder: PathBuf::new(),
        }
    }
}

pub const PATH_KEYS: [&str; 5] =
    ["fetch.ca_file", "fetch.spool", "sink.ca_file", "sink.cert_file", "sink.key_file"];
const SECRET_KEYS: [&str; 2] = ["admin.token", "sink.url"];

impl Given {
    /// The winning entries of a table, under their names within it.
    fn entries(&self, table: &str) -> Vec<(String, Entry)> {
        let named = |entry: &Entry| {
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
        for (name, Entry { key, readings, place, folder }) in entries.clone() {
            if !known.contains_key(&name) {
                self.errors.push(unknown_key(&key, &name, known.keys().map(String::as_str)).at(place));
                continue;
            }
            let fits =
                |value: &Value| serde_json::from_value::<T>(serde_json::json!({ &name: value })).map(drop);
            match readings.iter().find(|value| fits(value).is_ok()) {
                Some(Value::String(path)) if PATH_KEYS.contains(&key.as_str()) => {
                    good.insert(name, folder.join(path).to_string_lossy().into());
                }
                Some(value) => drop(good.insert(name, value.clone())),
                None => {
                    let cause = match readings.first().map(fits) {
                        Some(Err(error)) if !SECRET_KEYS.contains(&key.as_str()) => error.to_string(),
                        _ => "it must be text".to_owned(),
                    };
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
            let is_about = |entry: &Entry| error.message.starts_with(&format!("`{}", entry.key));
            let place =
                entries.iter().find(|(_, entry)| is_about(entry)).map(|(_, entry)| entry.place.clone());
            error.place = place.or(error.place);
            self.errors.push(error);
        }
        read
    }

    pub fn defaults(&mut self) -> Settings {
        let mut defaults = Settings::default();
        for (name, Entry { readings, place, .. }) in self.entries("defaults") {
            let read = match name.as_str() {
                "id" | "url" => Err(config_error(format!("`{name}` cannot have a default"))
                    .hint("move it to a [[feeds]] block")),
                _ => loose::setting(&name, readings),
            };
            match read {
                Ok(setting) => defaults = setting.or(&defaults),
                Err(error) => self.errors.push(error.at(place)),
            }
        }
        // Checked with a stand-in URL, so that a mistake is found even when the file lists no feed.
        let any_feed = Settings { url: Some("https://feed.example".into()), ..defaults.clone() };
        let errors = crate::commands::check(&any_feed);
        let is_good = errors.is_empty();
        self.errors.extend(errors.into_iter().map(|error| error.at("[defaults]")));
        if is_good { defaults } else { Settings::default() }
    }

    pub fn check_feeds(&mut self, defaults: &Settings) -> Feeds {
        let (feeds, places): (Vec<_>, Vec<_>) = std::mem::take(&mut self.feeds).into_iter().unzip();
        let feeds = Feeds { json: feeds, ids: HashSet::new() };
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
            errors.extend(crate::commands::check(&feed.or(defaults)));
            self.errors.extend(errors.into_iter().map(|error| error.at(&place)));
        }
        Feeds { ids, ..feeds }
    }

    pub fn database(&mut self, variables: &Variables) -> Location {
        let found = match self.values.iter().rfind(|entry| entry.key == "database") {
            Some(entry) => match entry.readings.iter().find_map(Value::as_str) {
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

pub fn unknown_key<'a>(key: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Error {
    config_error(format!("unknown key `{key}`")).hint(match feedmill_model::closest(name, known.clone()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the keys here are {}", known.collect::<Vec<_>>().join(", ")),
    })
}
