//! `override` and `overrides`.

use feedmill_engine::commands::{self, unknown_feed};
use feedmill_engine::scan::unknown_key;
use feedmill_model::{Action, Code, Error, Override, Verb, clip};
use feedmill_store::StoredOverride;
use serde_json::Value;

use super::args::Correction;
use super::exit::{CommandResult, Exit};
use super::open::{close, open_to_change_feed, open_to_read_feed};
use super::tasks::merge;
use crate::config::Config;
use crate::terminal::{self, Output, counted};

const PAGE: u64 = 1024;

pub async fn set(config: &Config, typed: Correction, output: Output) -> CommandResult {
    let Correction { feed: id, key, set, hide, until, note, .. } = typed;
    let set = set.iter().map(|pair| field(pair)).collect::<Result<_, _>>()?;
    let correction = Box::new(Override { key: key.clone(), set, hide, until, note });
    let store = open_to_change_feed(config, &id).await?;
    let now = config.clock.now();
    commands::end_overrides(&store, now).await?;
    let had_one = match store.feeds().find(&id).await? {
        Some(feed) => store.override_of(feed.no, &key).await?.is_some(),
        None => false,
    };
    let mut transaction = store.transaction().await?;
    let command = config.command(Action::On(id.clone(), Verb::Override(correction.clone())));
    commands::apply(&mut transaction, &command, config.sink(), now).await??;
    let feed = transaction.feed(&id).await?.ok_or_else(|| unknown_feed(&id))?;
    transaction.commit().await?;
    merge(config, &store, &feed, output).await?;
    // The merge, which a daemon may have run, deletes an override whose key the feed lacks.
    let is_refused = !correction.is_clearing() && store.override_of(feed.no, &key).await?.is_none();
    close(&store).await;
    if is_refused {
        return Err(unknown_key(&id, &key).into());
    }
    let done = match correction.is_clearing() {
        true if had_one => "has no override now",
        true => "had no override",
        false => "is overridden",
    };
    terminal::say(format!("{id}: {key} {done}"));
    if had_one && !correction.is_clearing() {
        terminal::warn(&format!("this replaces the earlier override of {key} as a whole"));
    }
    Ok(Exit::Success)
}

fn field(pair: &str) -> Result<(String, Value), Error> {
    let wrong = || Error::new(Code::BadCommand, format!("{:?} has no `=`", clip(pair, 60))).at("--set");
    let (name, text) =
        pair.split_once('=').ok_or_else(|| wrong().hint("write it like --set price=342.02"))?;
    let structure = serde_json::from_str::<Value>(text).ok().filter(|it| it.is_array() || it.is_object());
    Ok((name.to_owned(), structure.unwrap_or_else(|| text.into())))
}

pub async fn list(config: &Config, id: &str, output: Output) -> CommandResult {
    let store = open_to_read_feed(config, id).await?;
    let feed = store.feeds().find(id).await?.ok_or_else(|| unknown_feed(id))?;
    let mut all: Vec<StoredOverride> = Vec::new();
    loop {
        let page = store.overrides(feed.no, all.last().map_or("", |last| &last.correction.key), PAGE).await?;
        if page.is_empty() {
            break;
        }
        all.extend(page);
    }
    match output {
        Output::Jsonl => terminal::print_json(&all),
        Output::Text => terminal::print_table(&Vec::from_iter(all.iter().map(row))),
    }?;
    terminal::say(format!("{id}: {}", counted(all.len() as u64, "override")));
    Ok(Exit::Success)
}

fn row(StoredOverride { correction, at, actor }: &StoredOverride) -> [String; 5] {
    let fields = correction
        .set
        .iter()
        .map(|(name, it)| format!("{name} {}", clip(&terminal::unquoted(it), terminal::VALUE_CHARS)));
    let what = Vec::from_iter(correction.hide.then(|| "hidden".to_owned()).into_iter().chain(fields));
    [
        correction.key.clone(),
        what.join(", "),
        correction.until.map(|until| format!("until {until}")).unwrap_or_default(),
        actor.as_ref().map_or_else(|| at.to_string(), |actor| format!("{at} by {actor}")),
        correction.note.clone().unwrap_or_default(),
    ]
}
