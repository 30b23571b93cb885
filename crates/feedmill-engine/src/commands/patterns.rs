//! Compiles a command's regular expressions before its transaction begins.
//!
//! That can take long, and all other writers would wait for it. The check within the transaction then finds the
//! patterns in the process's cache.

use std::time::{Duration, Instant};

use feedmill_diff::ReadSpec;
use feedmill_model::{Action, Command, Error, Settings};
use serde_json::json;

use crate::task::run_blocking;

/// After this long, further commands wait for the next transaction, since the cache could not hold their patterns too.
const MAX_TIME: Duration = Duration::from_millis(50);

/// Compiles the patterns of the first commands, at least one, and returns how many commands are ready to be applied.
pub async fn compile_patterns(commands: &[Command]) -> Result<usize, Error> {
    let started = Instant::now();
    for (index, command) in commands.iter().enumerate() {
        let Some(rules) = command.authorized().ok().and_then(rules_with_patterns) else { continue };
        // What is wrong with them is reported when the command is applied.
        run_blocking(move || Ok(ReadSpec::resolve(&rules).is_ok())).await?;
        if started.elapsed() > MAX_TIME {
            return Ok(index + 1);
        }
    }
    Ok(commands.len())
}

fn rules_with_patterns(action: &Action) -> Option<Settings> {
    let rules = match action {
        Action::Put(own) => json!({ "where": own.r#where, "fields": own.fields }),
        Action::Patch(_, patch) | Action::Inspect(patch) => {
            let mut fields = patch.0.get("fields").and_then(|fields| fields.as_object()).cloned();
            fields.iter_mut().for_each(|fields| fields.retain(|_, rule| !rule.is_null()));
            json!({ "where": patch.0.get("where"), "fields": fields })
        }
        Action::On(..) | Action::ScanUrl(_) | Action::Window { .. } => return None,
    };
    rules.to_string().contains("matches").then(|| serde_json::from_value(rules).ok())?
}
