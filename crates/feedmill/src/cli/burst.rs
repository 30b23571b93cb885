//! `run --burst`: the totals, and the exit code.

use std::time::Instant;

use feedmill_model::Outcome;

use super::{Ended, Exit};
use crate::config::Config;
use crate::terminal;

pub async fn burst(config: Config) -> Ended {
    let started = Instant::now();
    let (tally, delivered) = crate::daemon::burst(config).await?;
    let mut outcomes: Vec<_> = tally
        .outcomes
        .iter()
        .map(|(outcome, feeds)| format!("{} {}", terminal::count(*feeds), outcome.as_str()))
        .collect();
    if tally.unscanned > 0 {
        outcomes.push(format!("{} not scanned", terminal::count(tally.unscanned as u64)));
    }
    terminal::say(format!(
        "{} in {} ({}): {}",
        terminal::counted(tally.outcomes.values().sum(), "scan"),
        terminal::duration(started.elapsed()),
        if outcomes.is_empty() { "no feeds".to_owned() } else { outcomes.join(", ") },
        terminal::summary(Outcome::Changed, &tally.stats),
    ));
    delivered?;
    Ok(if tally.unscanned > 0 || tally.outcomes.contains_key(&Outcome::Failed) {
        Exit::Failed
    } else {
        Exit::Success
    })
}
