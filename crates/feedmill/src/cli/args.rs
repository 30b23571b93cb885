//! The command line as it is typed.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use feedmill_model::{Role, Time};

use super::flags::SettingFlags;
use crate::config::Sources;

#[derive(Parser)]
#[command(name = "feedmill", version, about, max_term_width = 110, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: AnyCommand,
    #[command(flatten)]
    pub global: Global,
}

const AFTER_HELP: &str = "Exit codes: 0 success, 1 diff found changes or the daemon is unwell, 2 failure, 3 a scan or its removals are held.";

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// The config file (default: FEEDMILL_CONFIG, or none)
    #[arg(long, short, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A SQLite file or a postgres:// URL (default: SQLite in the user's state folder)
    #[arg(long, global = true, value_name = "PATH|URL")]
    pub db: Option<String>,
    /// The Redis to deliver to, in place of `url` under [sink]
    #[arg(long, global = true, value_name = "URL")]
    pub redis: Option<String>,
    /// How data is printed (default: text on a terminal, else jsonl); csv and xlsx are for `problems`
    #[arg(long, short, global = true, value_name = "FORM")]
    pub output: Option<OutputForm>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OutputForm {
    Text,
    Jsonl,
    Csv,
    Xlsx,
}

impl Global {
    pub fn sources(&self) -> Sources {
        Sources { file: self.config.clone(), database: self.db.clone(), redis: self.redis.clone() }
    }

    pub fn output(&self) -> OutputForm {
        self.output.unwrap_or(if io::stdout().is_terminal() { OutputForm::Text } else { OutputForm::Jsonl })
    }
}

#[derive(Subcommand)]
pub enum AnyCommand {
    #[command(flatten)]
    Configured(Command),
    #[command(flatten)]
    Standalone(Standalone),
}

#[derive(Subcommand)]
pub enum Command {
    /// Scan a feed once, and print or deliver what changed since the last scan
    Scan {
        /// A URL, a file, - for standard input, or the id of a known feed
        #[arg(required_unless_present = "url")]
        source: Option<String>,
        /// Print the changes, and store and send nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        flags: SettingFlags,
    },
    /// Compare two sources, with no state and no removal guard
    Diff {
        /// A URL, a file, or - for standard input
        old: String,
        /// A URL, a file, or - for standard input
        new: String,
        #[command(flatten)]
        flags: SettingFlags,
    },
    /// Show how a source is read, and print settings for it
    Inspect {
        /// A URL, a file, - for standard input, or the id of a known feed
        source: String,
        #[command(flatten)]
        flags: SettingFlags,
    },
    /// Run the daemon
    Run {
        /// Scan every feed once, deliver, print the totals and exit
        #[arg(long)]
        burst: bool,
    },
    /// Report every mistake in the config
    Check {
        /// Also try Redis and the database, and whether its feeds can take these settings
        #[arg(long)]
        connect: bool,
    },
    /// Show the state of every feed, or of one
    Status {
        /// A feed's id
        feed: Option<String>,
    },
    /// Show a feed's past scans, or what has happened to one record
    History {
        /// A feed's id
        feed: String,
        /// The record's key
        #[arg(long)]
        key: Option<String>,
    },
    /// Print a feed's snapshot, which is what the app has been told
    Export {
        /// A feed's id
        feed: String,
        /// Only the records whose removal is held
        #[arg(long)]
        held: bool,
        /// Only the record with this key
        #[arg(long, conflicts_with = "held")]
        key: Option<String>,
        /// Only the records whose key, title, barcode or part number has this text
        #[arg(long, value_name = "TEXT", conflicts_with = "held")]
        search: Option<String>,
        /// The records as they were at this time, such as 2027-02-01T14:30:00Z
        #[arg(long, value_name = "TIME", conflicts_with = "held")]
        at: Option<Time>,
    },
    /// Print a JSON line for each field that changed, in the feeds that keep their history
    Changes {
        /// The first time to include, such as 2027-02-01 or 2027-02-01T14:30:00Z
        #[arg(long, value_name = "TIME")]
        since: Time,
        /// The first time to leave out (default: none)
        #[arg(long, value_name = "TIME")]
        until: Option<Time>,
        /// The feeds' ids (default: all that keep their history)
        #[arg(value_name = "FEED")]
        feeds: Vec<String>,
    },
    /// Correct or hide one record, whatever its feed says
    Override(Correction),
    /// List a feed's overrides
    Overrides {
        /// A feed's id
        feed: String,
    },
    /// List the problems of a feed's last reading, for its publisher
    Problems {
        /// A feed's id
        feed: String,
    },
    /// Add, change, show, remove, pause, resume or import feeds
    #[command(subcommand)]
    Feeds(Feeds),
    /// List a feed's held changes, each with why it is held
    Held {
        /// A feed's id
        feed: String,
    },
    /// Send a feed's held changes
    Approve(Decision),
    /// Stop time from releasing a feed's held changes
    Reject(Decision),
    /// Send a feed's whole snapshot again
    Resync {
        /// A feed's id
        feed: String,
    },
    /// Add, list or remove the tokens of the API and the console
    #[command(subcommand)]
    Tokens(Tokens),
    /// Show who changed or decided what, newest first
    Audit {
        /// A feed's id (default: every entry)
        feed: Option<String>,
    },
    /// List the feeds, messages and commands that could not be read, and how to repair them
    Quarantine {
        /// Take the messages and commands off the list; their copies stay in the database
        #[arg(long)]
        dismiss: bool,
    },
    /// Bring the database to this version's schema, once no older node runs
    Migrate,
    /// Go on after restoring a backup: rescan every feed and send it whole
    Recover,
    /// Copy the database into an empty one, such as from SQLite to PostgreSQL
    CopyDb {
        /// A postgres:// URL or a SQLite file
        target: String,
    },
}

// These work whatever is wrong with the config.
#[derive(Subcommand)]
pub enum Standalone {
    /// Ask the running daemon whether it is well; exits with 1 if not
    Health {
        /// Ask whether it is ready, which also needs the database and Redis
        #[arg(long)]
        ready: bool,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    Man {
        /// The folder, such as /usr/local/share/man/man1
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum Feeds {
    /// Add a feed for the daemon to scan, or replace its settings
    #[command(override_usage = "feedmill feeds add [OPTIONS] [ID] SOURCE")]
    Add {
        /// A URL or a file, after the feed's id unless that is to be derived from it
        #[arg(value_name = "[ID] SOURCE", num_args = 0..=2, required_unless_present = "url")]
        words: Vec<String>,
        #[command(flatten)]
        flags: SettingFlags,
    },
    /// Change some of a feed's settings, and keep the others
    Set {
        /// A feed's id
        feed: String,
        /// A setting to take away, so that it is inherited or has its default again
        #[arg(long, value_name = "SETTING")]
        unset: Vec<String>,
        #[command(flatten)]
        flags: SettingFlags,
    },
    /// Print a feed's own and effective settings, with secrets masked
    Show {
        /// A feed's id
        feed: String,
    },
    /// Delete feeds and their snapshots
    Remove {
        #[command(flatten)]
        ids: Ids,
        /// Send each record as removed first
        #[arg(long)]
        send_removals: bool,
    },
    /// Stop scanning feeds on their schedule
    Pause(Ids),
    /// Scan paused feeds again
    Resume(Ids),
    /// Add the feeds of an OPML, CSV or JSON lines file; flags apply to each
    Import {
        /// A file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        flags: SettingFlags,
    },
}

#[derive(Subcommand)]
pub enum Tokens {
    /// Make a token and print it, which happens only this once
    Add {
        /// Whom or what it is for, as the audit log will say
        name: String,
        /// What it may do
        #[arg(long, value_parser = PossibleValuesParser::new(Role::ALL.map(Role::as_str)).try_map(|it| it.parse::<Role>()))]
        role: Role,
        /// The feed of a token with the role upload
        #[arg(long, value_name = "ID")]
        feed: Option<String>,
    },
    /// List the tokens' names and roles
    List,
    /// Remove a token, which then stops working on every node within seconds
    Remove {
        /// The token's name
        name: String,
    },
}

#[derive(Args)]
pub struct Ids {
    /// A feed's id
    #[arg(value_name = "FEED", required = true)]
    pub feeds: Vec<String>,
}

#[derive(Args)]
pub struct Decision {
    /// A feed's id
    pub feed: String,
    /// Only what was held by this version
    #[arg(long)]
    pub version: Option<i64>,
    /// Only the change of this key; repeat it for more
    #[arg(long = "key", value_name = "KEY")]
    pub keys: Vec<String>,
}

impl From<&Decision> for feedmill_model::Decision {
    fn from(Decision { version, keys, .. }: &Decision) -> Self {
        Self { version: *version, keys: (!keys.is_empty()).then(|| keys.clone()) }
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("action").required(true).multiple(true)))]
pub struct Correction {
    /// A feed's id
    pub feed: String,
    /// The record's key
    pub key: String,
    /// A field's new value; without one the field is taken away, and a list or an object is written as JSON
    #[arg(long, value_name = "FIELD=VALUE", group = "action")]
    pub set: Vec<String>,
    /// Make the record absent
    #[arg(long, group = "action")]
    pub hide: bool,
    /// End the override at this time, such as 2027-02-01T00:00:00Z
    #[arg(long, value_name = "TIME")]
    pub until: Option<Time>,
    /// Why it is made
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// End the record's override now
    #[arg(long, group = "action", conflicts_with_all = ["set", "hide", "until"])]
    pub clear: bool,
}
