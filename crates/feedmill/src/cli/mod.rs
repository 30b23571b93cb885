//! The commands of the `feedmill` program.

mod args;
mod burst;
mod check;
mod compare;
mod database;
mod feeds;
mod flags;
mod import;
mod inspect;
mod manual;
mod reading;
#[cfg(test)]
mod reference;
mod scan;
mod source;
mod status;

use clap::Parser;
use feedmill_model::{Code, Error, Verb};
use feedmill_store::Store;
use tokio::runtime::Builder;

use self::args::{AnyCommand, Cli, Command, Feeds, Standalone};
use crate::config::Config;
use crate::terminal::Output;

/// Downloads need few threads, however many cores there are to parse with.
const MAX_ASYNC_THREADS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// Also an unwell daemon: to Docker, a health check that exits with 2 means something else.
    Differences = 1,
    Failed = 2,
    Held = 3,
}

pub struct Errors(pub Vec<Error>);

impl From<Error> for Errors {
    fn from(error: Error) -> Self {
        Errors(vec![error])
    }
}

type Ended = Result<Exit, Errors>;

pub fn run() -> Ended {
    let Cli { command, global } = Cli::parse();
    let command = match command {
        AnyCommand::Configured(command) => command,
        AnyCommand::Standalone(Standalone::Health { ready }) => {
            return check::health(&global.sources(), ready);
        }
        AnyCommand::Standalone(Standalone::Completions { shell }) => return manual::completions(shell),
        AnyCommand::Standalone(Standalone::Man { folder }) => return manual::man(&folder),
    };
    let config = Config::load(&global.sources()).map_err(Errors)?;
    let mut builder = match command {
        Command::Run { .. } => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = builder.worker_threads(config.scan.threads().min(MAX_ASYNC_THREADS)).enable_all().build();
    let runtime =
        runtime.map_err(|error| Error::new(Code::Internal, format!("cannot start threads: {error}")))?;
    crate::daemon::start_logging(&config.log);
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let ended = runtime.block_on(dispatch(command, config, global.output()));
    // A thread may still be blocked, on a name lookup or a pipe that nobody reads.
    runtime.shutdown_background();
    ended
}

async fn dispatch(command: Command, config: Config, output: Output) -> Ended {
    match command {
        Command::Scan { source, dry_run, flags } => {
            let target = source::resolve(&config, source, flags.settings()?).await?;
            if dry_run {
                compare::dry_run(&config, target, output).await
            } else {
                scan::scan(&config, target, output).await
            }
        }
        Command::Diff { old, new, flags } => {
            compare::diff(&config, [old, new], flags.settings()?, output).await
        }
        Command::Inspect { source, flags } => {
            let target = source::resolve(&config, Some(source), flags.settings()?).await?;
            inspect::inspect(&config, target, output).await
        }
        Command::Run { burst: false } => Ok(crate::daemon::run(config).await.map(|()| Exit::Success)?),
        Command::Run { burst: true } => burst::burst(config).await,
        Command::Check { connect } => check::check(&config, connect).await,
        Command::Status { feed: None } => status::all(&config, output).await,
        Command::Status { feed: Some(feed) } => status::one(&config, &feed, output).await,
        Command::History { feed, key } => status::history(&config, &feed, key.as_deref(), output).await,
        Command::Export { feed, held } => status::export(&config, &feed, held, output).await,
        Command::Feeds(Feeds::Add { words, flags }) => feeds::add(&config, words, flags.settings()?).await,
        Command::Feeds(Feeds::Remove(ids)) => feeds::apply(&config, ids.feeds, Verb::Remove).await,
        Command::Feeds(Feeds::Pause(ids)) => feeds::apply(&config, ids.feeds, Verb::Pause).await,
        Command::Feeds(Feeds::Resume(ids)) => feeds::apply(&config, ids.feeds, Verb::Resume).await,
        Command::Feeds(Feeds::Import { file, flags }) => {
            feeds::import(&config, &file, flags.settings()?).await
        }
        Command::Approve { feed, version } => {
            scan::rework(&config, &feed, Verb::Approve(version), output).await
        }
        Command::Resync { feed } => scan::rework(&config, &feed, Verb::Resync, output).await,
        Command::Recover => database::recover(&config).await,
        Command::CopyDb { target } => database::copy(&config, &target).await,
    }
}

/// Opens the database for a command about one feed, without creating it.
async fn open_for(config: &Config, feed: &str) -> Result<Store, Error> {
    let store = Store::open_existing(&config.database).await?;
    store.ok_or_else(|| crate::commands::unknown_feed(feed).at(config.database.to_string()))
}
