//! The configuration: flags, over variables, over the file.

mod file;
mod loose;
mod tables;

use std::collections::HashSet;
use std::env;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use feedmill_fetch::FetchConfig;
use feedmill_model::{Code, Failure, Settings};
use feedmill_queue::SinkConfig;
use feedmill_store::{Location, Sink};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::loose::setting_from_text;
pub use self::tables::{AdminConfig, LogConfig, LogFormat, ScanConfig};

/// The tables, each with its keys' defaults. `[defaults]` takes any feed setting and is not among them.
pub fn tables() -> [(&'static str, Map<String, Value>); 5] {
    [
        ("sink", keys::<SinkConfig>()),
        ("fetch", keys::<FetchConfig>()),
        ("scan", keys::<ScanConfig>()),
        ("admin", keys::<AdminConfig>()),
        ("log", keys::<LogConfig>()),
    ]
}

#[derive(Clone)]
pub struct Config {
    pub sources: Sources,
    pub database: Location,
    pub sink: SinkConfig,
    pub fetch: FetchConfig,
    pub scan: ScanConfig,
    pub admin: AdminConfig,
    pub log: LogConfig,
    pub defaults: Settings,
    pub feeds: Feeds,
    pub warnings: Vec<String>,
}

/// What the command line says about the configuration.
#[derive(Clone, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    pub database: Option<String>,
    pub redis: Option<String>,
}

impl Sources {
    fn config_file(&self, variables: &Variables) -> Option<PathBuf> {
        let variable = || variables.get("FEEDMILL_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        self.file.clone().or_else(variable)
    }
}

/// The file's feeds. They are kept as JSON, which is a tenth the size of their `Settings`.
#[derive(Clone, Default)]
pub struct Feeds {
    json: Vec<Box<str>>,
    ids: HashSet<String>,
}

impl Feeds {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Settings> {
        self.json.iter().map(|json| serde_json::from_str(json).expect("settings read back what they wrote"))
    }

    pub fn contains(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    pub fn find(&self, id: &str) -> Option<Settings> {
        self.contains(id).then(|| self.iter().find(|feed| feed.id() == id))?
    }
}

impl Config {
    /// Reads the configuration, or finds every mistake in it.
    pub fn load(sources: &Sources) -> Result<Config, Vec<Failure>> {
        Config::load_with(sources, &variables())
    }

    /// Only where the admin server listens. Mistakes are passed over, since a daemon that refused them at
    /// a reload is still well.
    pub fn admin_address(sources: &Sources) -> Option<SocketAddr> {
        let variables = variables();
        let read = sources.config_file(&variables).and_then(|path| file::read(&path, &variables).ok());
        let mut given = read.unwrap_or_default();
        loose::add_variables(&mut given, &variables);
        given.table::<AdminConfig>("admin", |_| Vec::new()).listen
    }

    fn load_with(sources: &Sources, variables: &Variables) -> Result<Config, Vec<Failure>> {
        let sources = Sources { file: sources.config_file(variables), ..sources.clone() };
        let mut given = match &sources.file {
            Some(path) => file::read(path, variables).map_err(|failure| vec![failure])?,
            None => Given::default(),
        };
        let warnings = loose::add_variables(&mut given, variables);
        for (key, flag, value) in
            [("database", "--db", &sources.database), ("sink.url", "--redis", &sources.redis)]
        {
            given.values.extend(value.clone().map(|text| Entry::from_text(key, text, flag)));
        }
        if sources.redis.is_some() {
            given.values.retain(|entry| entry.key != "sink.kind" || entry.readings != ["stdout"]);
        }

        let database = given.database(variables);
        let config = Config {
            sink: given.table("sink", SinkConfig::check),
            fetch: given.table("fetch", FetchConfig::check),
            scan: given.table("scan", ScanConfig::check),
            admin: given.table("admin", AdminConfig::check),
            log: given.table("log", |_| Vec::new()),
            defaults: given.defaults(),
            feeds: Feeds::default(),
            database,
            sources,
            warnings,
        };
        let feeds = given.check_feeds(&config.defaults);
        if given.mistakes.is_empty() { Ok(Config { feeds, ..config }) } else { Err(given.mistakes) }
    }

    pub fn sink(&self) -> Sink {
        if self.sink.is_redis() { Sink::Redis } else { Sink::Stdout }
    }
}

type Variables = std::collections::BTreeMap<String, String>;

fn variables() -> Variables {
    env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// Everything that was given, not yet understood. Of two values for a key, the later wins.
#[derive(Default)]
struct Given {
    values: Vec<Entry>,
    /// Each feed with its place.
    feeds: Vec<(Box<str>, String)>,
    mistakes: Vec<Failure>,
}

#[derive(Clone)]
struct Entry {
    /// Such as `sink.url`.
    key: String,
    /// A variable's text may be meant as a number or a list, so the first reading that fits is taken.
    readings: Vec<Value>,
    place: String,
    /// Where a relative path starts.
    folder: PathBuf,
}

impl Entry {
    fn from_text(key: &str, text: String, place: &str) -> Entry {
        Entry {
            key: key.to_owned(),
            readings: loose::readings(text),
            place: place.to_owned(),
            folder: PathBuf::new(),
        }
    }
}

const PATH_KEYS: [&str; 5] =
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

    fn table<T: Default + Serialize + DeserializeOwned>(
        &mut self,
        table: &str,
        check: fn(&T) -> Vec<Failure>,
    ) -> T {
        let (known, entries) = (keys::<T>(), self.entries(table));
        let mut good = Map::new();
        for (name, Entry { key, readings, place, folder }) in entries.clone() {
            if !known.contains_key(&name) {
                self.mistakes.push(unknown_key(&key, &name, known.keys().map(String::as_str)).at(place));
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
                    self.mistakes.push(mistake(format!("`{key}`: {cause}")).at(place).hint(hint));
                }
            }
        }
        let read: T = serde_json::from_value(good.into()).unwrap_or_default();
        for mut failure in check(&read) {
            let is_about = |entry: &Entry| failure.message.starts_with(&format!("`{}", entry.key));
            let place =
                entries.iter().find(|(_, entry)| is_about(entry)).map(|(_, entry)| entry.place.clone());
            failure.place = place.or(failure.place);
            self.mistakes.push(failure);
        }
        read
    }

    fn defaults(&mut self) -> Settings {
        let mut defaults = Settings::default();
        for (name, Entry { readings, place, .. }) in self.entries("defaults") {
            let read =
                match name.as_str() {
                    "id" | "url" => Err(mistake(format!("`{name}` cannot have a default"))
                        .hint("move it to a [[feeds]] block")),
                    _ => loose::setting(&name, readings),
                };
            match read {
                Ok(setting) => defaults = setting.or(&defaults),
                Err(failure) => self.mistakes.push(failure.at(place)),
            }
        }
        // Checked with a stand-in URL, so that a mistake is found even when the file lists no feed.
        let any_feed = Settings { url: Some("https://feed.example".into()), ..defaults.clone() };
        let mistakes = crate::commands::check(&any_feed);
        let is_good = mistakes.is_empty();
        self.mistakes.extend(mistakes.into_iter().map(|failure| failure.at("[defaults]")));
        if is_good { defaults } else { Settings::default() }
    }

    fn check_feeds(&mut self, defaults: &Settings) -> Feeds {
        let (feeds, places): (Vec<_>, Vec<_>) = std::mem::take(&mut self.feeds).into_iter().unzip();
        let feeds = Feeds { json: feeds, ids: HashSet::new() };
        let mut ids = HashSet::new();
        for (feed, place) in feeds.iter().zip(places) {
            let mut mistakes = Vec::new();
            match &feed.id {
                None => {
                    mistakes.push(mistake("this feed has no `id`").hint("name it, as in id = \"shop-42\""))
                }
                Some(id) if !ids.insert(id.clone()) => {
                    mistakes.push(
                        mistake(format!("two feeds have the id `{id}`")).hint("give each feed its own id"),
                    );
                }
                Some(_) => {}
            }
            mistakes.extend(crate::commands::check(&feed.or(defaults)));
            self.mistakes.extend(mistakes.into_iter().map(|failure| failure.at(&place)));
        }
        Feeds { ids, ..feeds }
    }

    fn database(&mut self, variables: &Variables) -> Location {
        let found = match self.values.iter().rfind(|entry| entry.key == "database") {
            Some(entry) => match entry.readings.iter().find_map(Value::as_str) {
                Some(text) => Location::parse(text, &entry.folder),
                None => Err(mistake("`database` must be text").hint("give a file path or a postgres:// URL")),
            }
            .map_err(|failure| failure.at(&entry.place)),
            None => Ok(Location::Sqlite(state_folder(variables).join("feedmill.db"))),
        };
        found.unwrap_or_else(|failure| {
            self.mistakes.push(failure);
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

fn keys<T: Default + Serialize>() -> Map<String, Value> {
    match serde_json::to_value(T::default()) {
        Ok(Value::Object(keys)) => keys,
        _ => Map::new(),
    }
}

fn unknown_key<'a>(key: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Failure {
    mistake(format!("unknown key `{key}`")).hint(match feedmill_model::closest(name, known.clone()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the keys here are {}", known.collect::<Vec<_>>().join(", ")),
    })
}

fn mistake(cause: impl Into<String>) -> Failure {
    Failure::new(Code::BadConfig, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(
        toml: &str,
        variables: &[(&str, &str)],
        sources: Sources,
    ) -> (PathBuf, Result<Config, Vec<Failure>>) {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("feedmill.toml");
        std::fs::write(&file, toml).unwrap();
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        (folder.path().to_owned(), Config::load_with(&Sources { file: Some(file), ..sources }, &variables))
    }

    #[test]
    fn flags_beat_variables_which_beat_the_file() {
        let toml = "database = 'a.db'\n[sink]\nurl = 'redis://file.example'\nbatch = 1\nqueue = '${QUEUE}-$${x}'\n\
                    [fetch]\nspool = 'spool'\n[[feeds]]\nid = 'a'\nurl = 'a.xml'";
        let variables = [
            ("FEEDMILL_SINK_URL", "redis://variable.example"),
            ("FEEDMILL_SINK_BATCH", "7"),
            ("FEEDMILL_SINK_NAMESPACE", "12"),
            ("FEEDMILL_FETCH_ALLOW_NETWORKS", "10.0.0.0/8, ::1"),
            ("FEEDMILL_DEFAULTS_IGNORE", "a,b"),
            ("FEEDMILL_SINK_BACH", "1"),
            ("FEEDMILL_SERVICE_PORT", "9464"),
            ("QUEUE", "q"),
        ];
        let flags = Sources { redis: Some("redis://flag.example".into()), ..Sources::default() };
        let (folder, config) = load(toml, &variables, flags);
        let Config { sink, fetch, database, defaults, feeds, warnings, .. } = config.unwrap();
        assert_eq!((sink.url.unwrap().as_str(), sink.batch), ("redis://flag.example", 7));
        assert_eq!((sink.queue.unwrap().as_str(), sink.namespace.unwrap().as_str()), ("q-${x}", "12"));
        assert_eq!(fetch.allow_networks, ["10.0.0.0/8", "::1"]);
        assert_eq!(defaults.ignore.unwrap().0, ["a", "b"]);
        assert!(database == Location::Sqlite(folder.join("a.db")));
        assert_eq!(fetch.spool, Some(folder.join("spool")));
        assert_eq!(Path::new(feeds.find("a").unwrap().url()), folder.join("a.xml"));
        assert_eq!(warnings, ["FEEDMILL_SINK_BACH is no setting; did you mean FEEDMILL_SINK_BATCH?"]);
    }

    #[test]
    fn every_file_that_a_key_names_is_found_from_the_config_file() {
        for (table, keys) in tables() {
            for key in keys.keys().filter(|key| key.ends_with("_file")) {
                assert!(PATH_KEYS.contains(&format!("{table}.{key}").as_str()), "{table}.{key}");
            }
        }
    }

    #[test]
    fn every_mistake_is_found_with_its_line() {
        let toml = "databse = 'a'\n[sink]\nbach = 1\nbatch = 0\n[admin]\ntoken = 123456\n[defaults]\nevery = 5\n\
                    [[feeds]]\nid = 'a'\nurl = 'a.xml'\npassword = '${NOT_SET}'\nkye = 'id'\n[[feeds]]\nid = 'a'";
        let mistakes = load(toml, &[], Sources::default()).1.err().unwrap();
        let line =
            |failure: &Failure| failure.place.as_ref().unwrap().rsplit(':').next().unwrap().parse().unwrap();
        let mut lines: Vec<u32> = mistakes.iter().map(line).collect();
        lines.sort_unstable();
        assert_eq!(lines, [1, 3, 4, 6, 8, 12, 13, 14, 14], "{mistakes:#?}");
        assert!(mistakes.iter().all(|failure| failure.hint.is_some() && !failure.message.contains("123456")));
    }

    #[test]
    fn a_long_file_reads_the_same_wherever_its_tables_are() {
        let feeds: String =
            (0..3000).map(|n| format!("[[feeds]]\nid = '{n}'\nurl = 'https://a.example/{n}'\n")).collect();
        let in_a_string = format!("[fetch]\nper_host = 3\n[defaults]\nignore = '''\n{feeds}'''\n{feeds}");
        let around = format!("[fetch]\nper_host = 3\n{feeds}[fetch.hosts.'b.example']\nper_host = 1\n");
        for toml in [in_a_string, around] {
            let config = load(&toml, &[], Sources::default()).1.unwrap();
            assert_eq!((config.feeds.iter().len(), config.fetch.per_host), (3000, 3));
        }
        let mistakes = load(&format!("{feeds}evry = '1h'"), &[], Sources::default()).1.err().unwrap();
        assert!(mistakes[0].place.as_ref().unwrap().ends_with(":9001"));
    }
}
