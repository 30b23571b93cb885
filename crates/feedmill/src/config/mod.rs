//! The configuration: flags, over variables, over the file.

mod feeds;
mod file;
mod given;
mod loose;
mod tables;

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;

use feedmill_fetch::FetchConfig;
use feedmill_model::{Code, Error, Settings};
use feedmill_queue::SinkConfig;
use feedmill_store::{Location, Sink};
use serde::Serialize;
use serde_json::{Map, Value};

pub use self::feeds::Feeds;
use self::given::{Entry, Given};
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

impl Config {
    /// Reads the configuration, or finds every mistake in it.
    pub fn load(sources: &Sources) -> Result<Config, Vec<Error>> {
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

    fn load_with(sources: &Sources, variables: &Variables) -> Result<Config, Vec<Error>> {
        let sources = Sources { file: sources.config_file(variables), ..sources.clone() };
        let mut given = match &sources.file {
            Some(path) => file::read(path, variables).map_err(|error| vec![error])?,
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
        if given.errors.is_empty() { Ok(Config { feeds, ..config }) } else { Err(given.errors) }
    }

    pub fn sink(&self) -> Sink {
        if self.sink.is_redis() { Sink::Redis } else { Sink::Stdout }
    }
}

type Variables = std::collections::BTreeMap<String, String>;

fn variables() -> Variables {
    env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

fn keys<T: Default + Serialize>() -> Map<String, Value> {
    match serde_json::to_value(T::default()) {
        Ok(Value::Object(keys)) => keys,
        _ => Map::new(),
    }
}

fn config_error(cause: impl Into<String>) -> Error {
    Error::new(Code::BadConfig, cause)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::given::PATH_KEYS;
    use super::*;

    fn load(
        toml: &str,
        variables: &[(&str, &str)],
        sources: Sources,
    ) -> (PathBuf, Result<Config, Vec<Error>>) {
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
        let errors = load(toml, &[], Sources::default()).1.err().unwrap();
        let line = |error: &Error| error.place.as_ref().unwrap().rsplit(':').next().unwrap().parse().unwrap();
        let mut lines: Vec<u32> = errors.iter().map(line).collect();
        lines.sort_unstable();
        assert_eq!(lines, [1, 3, 4, 6, 8, 12, 13, 14, 14], "{errors:#?}");
        assert!(errors.iter().all(|error| error.hint.is_some() && !error.message.contains("123456")));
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
        let errors = load(&format!("{feeds}evry = '1h'"), &[], Sources::default()).1.err().unwrap();
        assert!(errors[0].place.as_ref().unwrap().ends_with(":9001"));
    }
}
