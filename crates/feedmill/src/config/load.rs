//! Loads the configuration from the file, the variables and the flags.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use feedmill_engine::ScanConfig;
use feedmill_engine::commands::{Configured, FeedList};
use feedmill_engine::scan::{Pipeline, Tracer, Worker};
use feedmill_fetch::FetchConfig;
use feedmill_model::{Action, Clock, Command, Defaults, Error, Via};
use feedmill_queue::SinkConfig;
use feedmill_store::{Location, Node, Sink};

use super::file;
use super::keys::Variables;
use super::raw::{RawConfig, RawValue};
use super::tables::{AdminConfig, LogConfig, TraceConfig, WebSubConfig};

#[derive(Clone)]
pub struct Config {
    pub sources: Sources,
    pub database: Location,
    pub sink: SinkConfig,
    pub fetch: FetchConfig,
    pub scan: ScanConfig,
    pub admin: AdminConfig,
    pub websub: WebSubConfig,
    pub log: LogConfig,
    pub trace: TraceConfig,
    /// Set once the export of traces has started.
    pub tracer: Option<Arc<dyn Tracer>>,
    pub defaults: Defaults,
    pub feeds: FeedList,
    pub warnings: Vec<String>,
    /// The system user, whom the audit log names for what this process changes.
    pub user: String,
    pub clock: Clock,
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
    /// Reads the configuration, or finds every error in it.
    pub fn load(sources: &Sources, clock: Clock) -> Result<Config, Vec<Error>> {
        Config::load_with(sources, &variables(), clock)
    }

    /// Reads only where the admin server listens. Errors are ignored, because a daemon that refused them at a
    /// reload is still healthy.
    pub fn admin_address(sources: &Sources) -> Option<SocketAddr> {
        let variables = variables();
        let read = sources.config_file(&variables).and_then(|path| file::read(&path, &variables).ok());
        let mut raw = read.unwrap_or_default();
        raw.add_variables(&variables);
        raw.table::<AdminConfig>("admin", |_| Vec::new()).listen
    }

    fn load_with(sources: &Sources, variables: &Variables, clock: Clock) -> Result<Config, Vec<Error>> {
        let sources = Sources { file: sources.config_file(variables), ..sources.clone() };
        let mut raw = match &sources.file {
            Some(path) => file::read(path, variables).map_err(|error| vec![error])?,
            None => RawConfig::default(),
        };
        let warnings = raw.add_variables(variables);
        for (key, flag, value) in
            [("database", "--db", &sources.database), ("sink.url", "--redis", &sources.redis)]
        {
            raw.values.extend(value.clone().map(|text| RawValue::from_text(key, text, flag)));
        }
        if sources.redis.is_some() {
            raw.values.retain(|entry| entry.key != "sink.kind" || entry.candidates != ["stdout"]);
        }

        let database = raw.database(variables);
        let mut config = Config {
            sink: raw.table("sink", SinkConfig::check),
            fetch: raw.table("fetch", FetchConfig::check),
            scan: raw.table("scan", ScanConfig::check),
            admin: raw.table("admin", AdminConfig::check),
            websub: raw.table("websub", WebSubConfig::check),
            log: raw.table("log", |_| Vec::new()),
            trace: raw.table("trace", TraceConfig::check),
            tracer: None,
            defaults: raw.defaults(),
            feeds: FeedList::default(),
            database,
            sources,
            warnings,
            user: system_user(variables),
            clock,
        };
        config.sink.routes = raw.check_routes(&config.sink, &config.defaults);
        let feeds = raw.check_feeds(&config.defaults);
        if raw.errors.is_empty() { Ok(Config { feeds, ..config }) } else { Err(raw.errors) }
    }

    pub fn sink(&self) -> Sink {
        if self.sink.is_redis() { Sink::Redis } else { Sink::Stdout }
    }

    /// What the engine needs to store the configured feeds and defaults.
    pub fn configured(&self) -> Configured<'_> {
        let file = self.sources.file.as_ref().map(|_| &self.feeds);
        Configured {
            database: &self.database,
            sink: self.sink(),
            defaults: &self.defaults,
            file,
            user: &self.user,
        }
    }

    /// A command that was typed.
    pub fn command(&self, action: Action) -> Command {
        Command::new(action, self.configured().principal(Via::Cli))
    }

    pub fn pipeline(&self, seed: u64) -> Result<Pipeline, Error> {
        Pipeline::new(&self.fetch, &self.scan, seed, self.clock)
    }

    pub fn worker(&self, node: Node) -> Result<Worker, Error> {
        Ok(Worker::new(
            self.pipeline(node.store().seed())?,
            node,
            self.sink(),
            self.sink.batch,
            self.tracer.clone(),
        ))
    }
}

/// Under `sudo` this is the person, and not the account that the service shares. A container may know only a number.
fn system_user(variables: &Variables) -> String {
    let name = variables.get("SUDO_USER").filter(|name| !name.is_empty()).cloned();
    name.or_else(|| whoami::username().ok()).unwrap_or_else(|| rustix::process::getuid().as_raw().to_string())
}

fn variables() -> Variables {
    env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use feedmill_model::Time;

    use super::*;
    use crate::config::raw::PATH_KEYS;
    use crate::config::tables::tables;

    fn load(
        toml: &str,
        variables: &[(&str, &str)],
        sources: Sources,
    ) -> (PathBuf, Result<Config, Vec<Error>>) {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("feedmill.toml");
        std::fs::write(&file, toml).unwrap();
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        (
            folder.path().to_owned(),
            Config::load_with(&Sources { file: Some(file), ..sources }, &variables, Clock::new(|| Time(0))),
        )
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
        assert_eq!((sink.url.unwrap().expose(), sink.batch), ("redis://flag.example", 7));
        assert_eq!((sink.queue.unwrap().as_str(), sink.namespace.unwrap().as_str()), ("q-${x}", "12"));
        assert_eq!(fetch.allow_networks, ["10.0.0.0/8", "::1"]);
        assert_eq!(defaults.settings.ignore.unwrap().0, ["a", "b"]);
        assert!(database == Location::Sqlite(folder.join("a.db")));
        assert_eq!(fetch.spool, Some(folder.join("spool")));
        assert_eq!(Path::new(feeds.find("a").unwrap().url().expose()), folder.join("a.xml"));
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
    fn every_error_is_found_with_its_line() {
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
        let redefined =
            format!("feeds = [{{ id = 'a', url = 'a.xml' }}]\n{}{feeds}", "# a comment\n".repeat(10_000));
        let errors = load(&redefined, &[], Sources::default()).1.err().unwrap();
        assert!(errors[0].message.contains("not valid TOML"), "{errors:?}");
        let errors = load(&format!("{feeds}evry = '1h'"), &[], Sources::default()).1.err().unwrap();
        assert!(errors[0].place.as_ref().unwrap().ends_with(":9001"));
    }
}
