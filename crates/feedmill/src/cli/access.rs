//! `tokens` and `audit`: who may use the API, and who did what.

use feedmill_model::{Code, Error, Role, Via};
use feedmill_store::{AuditEntry, Store, Token};
use serde_json::{Value, json};

use super::exit::{CommandResult, Exit};
use super::open::{open_to_change, open_to_read};
use crate::admin::CONFIG_TOKEN;
use crate::config::Config;
use crate::listener::reachable;
use crate::terminal::{self, Output};

const MAX_NAME_BYTES: usize = 128;
const AUDIT_PAGE: u64 = 1024;

pub async fn add_token(
    config: &Config,
    name: String,
    role: Role,
    feed: Option<String>,
    output: Output,
) -> CommandResult {
    check_token(&name, role, feed.as_deref())?;
    let token = Token { name, role, feed, created_at: config.clock.now() };
    let store = Store::open(&config.database).await?;
    let mut transaction = store.transaction().await?;
    let secret = transaction.add_token(&token, &config.configured().principal(Via::Cli)).await?;
    transaction.commit().await?;
    terminal::print_json([json!({ "name": token.name, "token": secret.expose() })])?;
    match config.admin.listen.filter(|_| role != Role::Upload) {
        // A browser sends no fragment to any server, so the token reaches no log.
        Some(address) if output == Output::Text => {
            terminal::say(format!(
                "sign in to the console: http://{}/#token={}",
                reachable(address),
                secret.expose()
            ));
        }
        _ => {}
    }
    Ok(Exit::Success)
}

fn check_token(name: &str, role: Role, feed: Option<&str>) -> Result<(), Error> {
    let (cause, hint) =
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            (
                format!("a name must be 1 to {MAX_NAME_BYTES} bytes without control characters"),
                "name a person or an app",
            )
        } else if name == CONFIG_TOKEN {
            (format!("`{CONFIG_TOKEN}` is the name of `token` under [admin]"), "choose another name")
        } else if (role == Role::Upload) != feed.is_some() {
            (
                "--feed goes with the role upload, and with no other".to_owned(),
                "give both --role upload and --feed ID, or neither",
            )
        } else {
            return Ok(());
        };
    Err(Error::new(Code::BadCommand, cause).hint(hint))
}

pub async fn list_tokens(config: &Config, output: Output) -> CommandResult {
    let tokens = open_to_read(config).await?.access().tokens().await?;
    let row = |Token { name, role, feed, created_at }| {
        [name, role.to_string(), feed.unwrap_or_default(), created_at.to_string()]
    };
    match output {
        _ if tokens.is_empty() => terminal::say("there are no tokens; `feedmill tokens add` makes one"),
        Output::Jsonl => terminal::print_json(tokens)?,
        Output::Text => {
            let mut rows = vec![["NAME", "ROLE", "FEED", "MADE"].map(String::from)];
            rows.extend(tokens.into_iter().map(row));
            terminal::print_table(&rows)?;
        }
    }
    Ok(Exit::Success)
}

pub async fn remove_token(config: &Config, name: &str) -> CommandResult {
    let mut transaction = open_to_change(config).await?.transaction().await?;
    transaction.remove_token(name, &config.configured().principal(Via::Cli), config.clock.now()).await?;
    transaction.commit().await?;
    terminal::say(format!("removed the token {name}"));
    Ok(Exit::Success)
}

/// Prints a page at a time, since an import of a million feeds leaves as many entries.
pub async fn audit(config: &Config, feed: Option<&str>, output: Output) -> CommandResult {
    let store = open_to_read(config).await?;
    let mut before = i64::MAX;
    loop {
        let entries = store.access().audit(feed, before, AUDIT_PAGE).await?;
        let is_first = before == i64::MAX;
        let Some(last) = entries.last() else {
            if is_first {
                terminal::say("the audit log has no such entry");
            }
            return Ok(Exit::Success);
        };
        before = last.no;
        match output {
            Output::Jsonl => terminal::print_json(entries)?,
            Output::Text => {
                let heading = ["WHEN", "WHO", "VIA", "OP", "FEED", "CHANGE"].map(String::from);
                let rows: Vec<_> =
                    is_first.then_some(heading).into_iter().chain(entries.into_iter().map(row)).collect();
                terminal::print_table(&rows)?;
            }
        }
    }
}

fn row(entry: AuditEntry) -> [String; 6] {
    let AuditEntry { at, actor, via, op, feed, before, after, .. } = entry;
    let change = match (before, after) {
        (Value::Null, Value::Null) => String::new(),
        (Value::Null, only) | (only, Value::Null) => only.to_string(),
        (before, after) => format!("{before} → {after}"),
    };
    [at.to_string(), actor.unwrap_or_default(), via, op, feed.unwrap_or_default(), change]
}
