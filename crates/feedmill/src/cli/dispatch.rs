//! Loads the configuration, starts the runtime, and runs the command that was typed.

use clap::Parser;
use feedmill_diff::Only;
use feedmill_engine::query::RecordFilter;
use feedmill_model::{Clock, Code, Error, Time, Verb};
use tokio::runtime::Builder;

use super::args::{AnyCommand, Cli, Command, Feeds, OutputForm, Standalone, Tokens};
use super::exit::{CommandResult, Errors};
use super::{
    access, changes, check, compare, database, feeds, health, inspect, manual, overrides, records, remove,
    replay, run, scan, source, status,
};
use crate::config::Config;

use crate::telemetry::Traces;
use crate::terminal::Output;

/// Downloads need few threads, however many cores there are to parse with.
const MAX_ASYNC_THREADS: usize = 8;

pub fn main() -> CommandResult {
    let Cli { command, global } = Cli::parse();
    let command = match command {
        AnyCommand::Configured(command) => command,
        AnyCommand::Standalone(Standalone::Health { ready }) => {
            return health::health(&global.sources(), ready);
        }
        AnyCommand::Standalone(Standalone::Completions { shell }) => return manual::completions(shell),
        AnyCommand::Standalone(Standalone::Man { folder }) => return manual::man(&folder),
    };
    #[expect(clippy::disallowed_methods, reason = "this is where the program gets its one clock")]
    let clock = Clock::system();
    let mut config = Config::load(&global.sources(), clock).map_err(Errors)?;
    crate::allocator::limit_arenas(config.scan.threads());
    let mut builder = match command {
        Command::Run { .. } => Builder::new_multi_thread(),
        _ => {
            crate::allocator::keep_freed_buffers();
            Builder::new_current_thread()
        }
    };
    let runtime = builder.worker_threads(config.scan.threads().min(MAX_ASYNC_THREADS)).enable_all().build();
    let runtime =
        runtime.map_err(|error| Error::new(Code::Internal, format!("cannot start threads: {error}")))?;
    crate::telemetry::log::start(&config.log);
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let traces = Traces::start(&config.trace, &config.fetch);
    config.tracer = traces.as_ref().map(Traces::tracer);
    let ended = runtime.block_on(dispatch(command, config, global.output()));
    if let Some(traces) = traces {
        traces.flush();
    }
    // A thread may still be blocked, on a name lookup or a pipe that nobody reads.
    runtime.shutdown_background();
    ended
}

async fn dispatch(command: Command, config: Config, form: OutputForm) -> CommandResult {
    let output = match (form, &command) {
        (OutputForm::Text, _) => Output::Text,
        (OutputForm::Jsonl, _) => Output::Jsonl,
        (_, Command::Problems { feed }) => return status::problems(&config, feed, form).await,
        _ => {
            let error = Error::new(Code::BadCommand, "only `feedmill problems` prints CSV or xlsx");
            return Err(error.at("--output").hint("use text or jsonl").into());
        }
    };
    match command {
        Command::Scan { source, dry_run: true, flags } => {
            let feed = source::resolve(&config, source, flags.settings()?).await?;
            compare::dry_run(&config, feed, output).await
        }
        Command::Scan { source, dry_run: false, flags } => {
            let feed = source::resolve_to_change(&config, source, flags.settings()?).await?;
            scan::scan(&config, feed, output).await
        }
        Command::Diff { old, new, flags } => {
            compare::diff(&config, [old, new], flags.settings()?, output).await
        }
        Command::Inspect { source, flags } => {
            let feed = source::resolve(&config, Some(source), flags.settings()?).await?;
            inspect::inspect(&config, feed, output).await
        }
        Command::Run { burst: false } => run::daemon(config).await,
        Command::Run { burst: true } => run::burst(config).await,
        Command::Check { connect } => check::check(&config, connect).await,
        Command::Status { feed: None } => status::all(&config, output).await,
        Command::Status { feed: Some(feed) } => status::one(&config, &feed, output).await,
        Command::History { feed, key: None } => status::history(&config, &feed, output).await,
        Command::History { feed, key: Some(key) } => records::history(&config, &feed, &key, output).await,
        Command::Export { feed, held, key, search, at } => {
            let only = key.map_or(if held { Only::Held } else { Only::All }, Only::Key);
            records::export(&config, &feed, RecordFilter { search, at, ..only.into() }, output).await
        }
        Command::Changes { since, until, feeds } => {
            changes::changes(&config, since..until.unwrap_or(Time(i64::MAX)), feeds).await
        }
        Command::Override(correction) => overrides::set(&config, correction, output).await,
        Command::Overrides { feed } => overrides::list(&config, &feed, output).await,
        Command::Problems { feed } => status::problems(&config, &feed, form).await,
        Command::Feeds(Feeds::Set { feed, unset, flags }) => {
            feeds::set(&config, feed, flags.settings()?, &unset).await
        }
        Command::Feeds(Feeds::Show { feed }) => feeds::show(&config, &feed, output).await,
        Command::Feeds(Feeds::Add { words, flags }) => feeds::add(&config, words, flags.settings()?).await,
        Command::Feeds(Feeds::Remove { ids, send_removals: true }) => {
            remove::remove_with_records(&config, &ids.feeds, output).await
        }
        Command::Feeds(Feeds::Remove { ids, .. }) => remove::remove(&config, &ids.feeds, output).await,
        Command::Feeds(Feeds::Pause(ids)) => feeds::apply(&config, ids.feeds, Verb::Pause).await,
        Command::Feeds(Feeds::Resume(ids)) => feeds::apply(&config, ids.feeds, Verb::Resume).await,
        Command::Feeds(Feeds::Import { file, flags }) => {
            feeds::import(&config, &file, flags.settings()?).await
        }
        Command::Held { feed } => records::held(&config, &feed, output).await,
        Command::Approve(it) => replay::replay(&config, &it.feed, Verb::Approve((&it).into()), output).await,
        Command::Reject(it) => replay::replay(&config, &it.feed, Verb::Reject((&it).into()), output).await,
        Command::Resync { feed } => replay::replay(&config, &feed, Verb::Resync, output).await,
        Command::Tokens(Tokens::Add { name, role, feed }) => {
            access::add_token(&config, name, role, feed, output).await
        }
        Command::Tokens(Tokens::List) => access::list_tokens(&config, output).await,
        Command::Tokens(Tokens::Remove { name }) => access::remove_token(&config, &name).await,
        Command::Audit { feed } => access::audit(&config, feed.as_deref(), output).await,
        Command::Quarantine { dismiss: false } => database::quarantined(&config, output).await,
        Command::Quarantine { dismiss: true } => database::dismiss_quarantined(&config).await,
        Command::Migrate => database::migrate(&config).await,
        Command::Recover => database::recover(&config).await,
        Command::CopyDb { target } => database::copy(&config, &target).await,
    }
}
