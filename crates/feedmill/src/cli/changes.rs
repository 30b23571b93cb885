//! `changes`: the history of many feeds, for analysts.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use feedmill_deliver::output_error;
use feedmill_engine::commands::unknown_feed;
use feedmill_engine::query::{IfNotKept, field_changes};
use feedmill_model::{Code, Error, Time};
use feedmill_store::Store;

use super::exit::{CommandResult, Exit};
use crate::config::Config;
use crate::terminal;

/// The output is JSON lines on a terminal too.
pub async fn changes(config: &Config, span: Range<Time>, named: Vec<String>) -> CommandResult {
    if span.is_empty() {
        return Err(Error::new(Code::BadCommand, "--until is not after --since").hint("swap the two").into());
    }
    let none =
        || Error::new(Code::NotKept, "no feed keeps its history").hint("set `keep_history`, such as \"30d\"");
    let store = Store::open_existing(&config.database)
        .await?
        .ok_or_else(|| none().at(config.database.to_string()))?;
    let if_not_kept = if named.is_empty() { IfNotKept::WriteRest } else { IfNotKept::Fail };
    let ids = if named.is_empty() { ids_with_past(&store).await? } else { named };
    let out = Arc::new(Mutex::new(BufWriter::with_capacity(64 << 10, io::stdout())));
    let mut has_any = false;
    for id in &ids {
        let snapshot = match store.feeds().snapshot(id).await? {
            Some(it) if if_not_kept == IfNotKept::Fail || it.feed.settings.keep_history().is_some() => it,
            None if if_not_kept == IfNotKept::Fail => return Err(unknown_feed(id).into()),
            _ => continue,
        };
        let out = Arc::clone(&out);
        let write = move |lines: &[u8]| {
            out.lock().unwrap_or_else(PoisonError::into_inner).write_all(lines).map_err(output_error)
        };
        let missing = field_changes(snapshot, span.clone(), if_not_kept, config.clock.now(), write).await?;
        missing.into_iter().for_each(|missing| terminal::warn(&missing.message));
        has_any = true;
    }
    out.lock().unwrap_or_else(PoisonError::into_inner).flush().map_err(output_error)?;
    if has_any { Ok(Exit::Success) } else { Err(none().into()) }
}

async fn ids_with_past(store: &Store) -> Result<Vec<String>, Error> {
    let mut ids = Vec::new();
    let mut after = 0;
    loop {
        let feeds = store.feeds_with_past(after).await?;
        let Some(last) = feeds.last() else { break };
        after = *last;
        ids.extend(store.feeds().ids(&feeds).await?.into_values());
    }
    ids.sort_unstable();
    Ok(ids)
}
