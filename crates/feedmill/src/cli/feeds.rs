//! `feeds`: changing the set of feeds. A running daemon finds the changes in the database.

use std::collections::HashSet;
use std::path::Path;

use feedmill_engine::commands::{self, FeedUpserter, unknown_feed};
use feedmill_engine::query::SettingsView;
use feedmill_model::{Action, Code, Error, MaskedUrl, Patch, Settings, Verb, Via};

use feedmill_store::{Origin, Store, StoredFeed};
use serde_json::{Map, Value};

use super::exit::{CommandResult, Errors, Exit};
use super::open::{open_to_change_feed, open_to_read_feed};
use super::source::{located, named};
use crate::config::Config;
use crate::terminal::{self, Output, counted};

/// Each batch of an import is its own transaction, so a running daemon is never kept waiting.
const BATCH: usize = 2048;
const MAX_ERRORS_SHOWN: usize = 20;

pub async fn add(config: &Config, words: Vec<String>, flags: Settings) -> CommandResult {
    let mut words = words.into_iter();
    let url = flags.url.clone().or_else(|| words.next_back().map(MaskedUrl::from));
    let id =
        words.next().map(|id| Settings::parse_one("id", id.into())).transpose()?.and_then(|named| named.id);
    let settings = listable(config, Settings { id: flags.id.clone().or(id), url, ..flags })?;
    let id = settings.id().to_owned();
    let kept = as_table(&settings);
    let command = config.command(Action::Put(Box::new(settings)));
    commands::compile_patterns(std::slice::from_ref(&command)).await?;
    let store = Store::open(&config.database).await?;
    let mut transaction = config.configured().transaction(&store, config.clock.now()).await?;
    let earlier = transaction.feed(&id).await?;
    let dropped = earlier.iter().flat_map(|feed| as_table(&feed.own_settings)).map(|(name, _)| name);
    let dropped: Vec<_> = dropped.filter(|name| !kept.contains_key(name)).collect();
    commands::apply(&mut transaction, &command, config.sink(), config.clock.now()).await??;
    transaction.commit().await?;
    store.close().await;
    terminal::say(format!("{} {id}", if earlier.is_some() { "replaced" } else { "added" }));
    if !dropped.is_empty() {
        terminal::warn(&format!("{id} no longer has these settings: {}", dropped.join(", ")));
        terminal::hint("`feedmill feeds set` changes some settings and keeps the others");
    }
    Ok(Exit::Success)
}

pub async fn set(config: &Config, id: String, flags: Settings, unset: &[String]) -> CommandResult {
    let mut patch = Patch(as_table(&with_daemon_source(flags)?));
    for name in unset.iter().map(|name| name.replace('-', "_")) {
        if patch.0.insert(name.clone(), Value::Null).is_some_and(|value| !value.is_null()) {
            return Err(
                Error::bad_setting(&name, "it is both set and unset", "give only one of the two").into()
            );
        }
    }
    if patch.0.is_empty() {
        let hint = "give a setting such as --every 15m, or --unset and its name";
        return Err(Error::new(Code::BadCommand, "there is nothing to change").hint(hint).into());
    }
    let store = open_to_change_feed(config, &id).await?;
    let now = config.clock.now();
    let command = config.command(Action::Patch(id.clone(), patch));
    commands::compile_patterns(std::slice::from_ref(&command)).await?;
    let mut transaction = config.configured().transaction(&store, now).await?;
    commands::apply(&mut transaction, &command, config.sink(), now).await??;
    transaction.commit().await?;
    store.close().await;
    terminal::say(format!("changed {id}"));
    Ok(Exit::Success)
}

pub async fn show(config: &Config, id: &str, output: Output) -> CommandResult {
    let feed =
        open_to_read_feed(config, id).await?.feeds().find(id).await?.ok_or_else(|| unknown_feed(id))?;
    if let Some(damage) = &feed.faults.damage {
        return Err(Error::clone(damage).into());
    }
    let view = SettingsView::from(feed);
    let own = as_table(&view.own);
    let row = |(name, value): (String, Value)| {
        let source = if own.contains_key(&name) { "own" } else { "inherited" };
        [name, source.to_owned(), terminal::unquoted(&value)]
    };
    match output {
        Output::Jsonl => terminal::print_json([&view]),
        Output::Text => {
            let rows: Vec<_> = as_table(&view.effective).into_iter().map(row).collect();
            terminal::print_table(&rows)
        }
    }?;
    Ok(Exit::Success)
}

fn as_table(settings: &Settings) -> Map<String, Value> {
    serde_json::to_value(settings).and_then(serde_json::from_value).expect("settings are a table")
}

/// Pauses or resumes feeds.
pub async fn apply(config: &Config, ids: Vec<String>, verb: Verb) -> CommandResult {
    let what = if verb == Verb::Pause { "paused" } else { "resumed" };
    apply_to_all(config, &ids, verb).await?.store.close().await;
    terminal::say(format!("{what} {}", ids.join(", ")));
    Ok(Exit::Success)
}

pub struct Changed {
    pub store: Store,
    /// The named feeds, as they were.
    pub feeds: Vec<StoredFeed>,
    /// The ids of the feeds that a removal covers, which include the supplements of those named.
    pub removed: Vec<String>,
}

/// All of the feeds are changed, or none.
pub async fn apply_to_all(config: &Config, ids: &[String], verb: Verb) -> Result<Changed, Error> {
    let store = open_to_change_feed(config, &ids[0]).await?;
    let mut transaction = store.transaction().await?;
    let mut feeds = Vec::new();
    // For a person, removing what is not there is more likely a typo than a repeat.
    for id in ids {
        feeds.push(transaction.feed(id).await?.ok_or_else(|| unknown_feed(id))?);
    }
    let mut removed = Vec::new();
    for id in ids {
        let command = config.command(Action::On(id.clone(), verb.clone()));
        removed.extend(commands::removed_by(&mut transaction, &command).await?);
        commands::apply(&mut transaction, &command, config.sink(), config.clock.now()).await??;
    }
    let mut seen = HashSet::new();
    removed.retain(|id| seen.insert(id.clone()));
    transaction.commit().await.map(|()| Changed { store, feeds, removed })
}

/// Adds every feed that is right, and reports the others.
pub async fn import(config: &Config, path: &Path, flags: Settings) -> CommandResult {
    let flags = Settings { id: None, url: None, ..flags };
    let text = super::import::read(path)?;
    let mut entries =
        super::import::entries(&text).map_err(|error| error.at(path.display().to_string()))?.peekable();
    let store = Store::open(&config.database).await?;
    let importer = config.configured().principal(Via::Import);
    let mut upserter = FeedUpserter::new(&importer, Origin::Command, config.clock.now());
    // A list may name a feed twice, and its later line then replaces the earlier one.
    let mut imported = HashSet::new();
    let mut errors = Vec::new();
    while entries.peek().is_some() {
        let mut lines = Vec::new();
        let mut feeds = Vec::new();
        for (line, entry) in entries.by_ref().take(BATCH) {
            match entry.and_then(|own| listable(config, own.or(&flags))) {
                Ok(settings) => {
                    lines.push((line, settings.id().to_owned()));
                    feeds.push(settings);
                }
                Err(error) => errors.push((line, error)),
            }
        }
        let mut transaction = config.configured().transaction(&store, config.clock.now()).await?;
        upserter.advance_to(config.clock.now());
        for ((line, id), result) in lines.into_iter().zip(upserter.put(&mut transaction, feeds).await?) {
            match result {
                Ok(_) => _ = imported.insert(id),
                Err(error) => errors.push((line, error)),
            }
        }
        transaction.commit().await?;
        if entries.peek().is_some() {
            store.yield_writer().await?;
        }
    }
    store.close().await;
    let refused = if errors.is_empty() { String::new() } else { format!(", and refused {}", errors.len()) };
    terminal::say(format!("imported {}{refused}", counted(imported.len() as u64, "feed")));
    errors.sort_by_key(|(line, _)| *line);
    let shown = errors.into_iter().take(MAX_ERRORS_SHOWN);
    let shown: Vec<_> = shown.map(|(line, error)| error.at(format!("{}:{line}", path.display()))).collect();
    if shown.is_empty() { Ok(Exit::Success) } else { Err(Errors(shown)) }
}

/// Settings with an id, and a source that the daemon can find from anywhere.
fn listable(config: &Config, own: Settings) -> Result<Settings, Error> {
    let own = named(with_daemon_source(own)?);
    match config.feeds.contains(own.id()) {
        true => Err(Error::new(Code::NotAllowed, format!("{} is in the config file", own.id()))
            .hint("change it there")),
        false => Ok(own),
    }
}

fn with_daemon_source(own: Settings) -> Result<Settings, Error> {
    if own.url().expose() == "-" {
        return Err(Error::new(Code::BadSetting, "the daemon cannot scan standard input")
            .hint("give a URL or a file"));
    }
    Ok(located(own))
}
