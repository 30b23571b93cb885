//! `run` and `run --burst`.

use std::sync::Arc;
use std::time::Instant;

use feedmill_model::Outcome;

use super::exit::{CommandResult, Exit};
use crate::config::Config;
use crate::daemon::{Service, Signals};
use crate::{admin, listener, terminal, websub};

pub async fn daemon(config: Config) -> CommandResult {
    let signals = Signals::listen()?;
    // The ports are bound before the database is touched, so that a second daemon with this config changes nothing.
    let listener = match config.admin.listen {
        Some(address) => Some(admin::bind(address).await?),
        None => None,
    };
    let callbacks = match config.websub.listen.zip(config.websub.url.clone()) {
        Some((address, url)) => Some((listener::bind(address, "websub").await?, url)),
        None => None,
    };
    let mut service = Service::start(config, signals).await?;
    if let Some(listener) = listener {
        service.spawn(admin::serve(Arc::clone(&service.daemon), listener));
    }
    if let Some((listener, url)) = callbacks {
        service.spawn(websub::serve(Arc::clone(&service.daemon), listener, url));
    }
    service.run().await?;
    Ok(Exit::Success)
}

pub async fn burst(config: Config) -> CommandResult {
    let started = Instant::now();
    let (totals, delivered) = Service::start(config, Signals::listen()?).await?.burst().await?;
    let mut outcomes: Vec<_> = totals
        .outcomes
        .iter()
        .map(|(outcome, feeds)| format!("{} {}", terminal::count(*feeds), outcome.as_str()))
        .collect();
    if totals.unscanned > 0 {
        outcomes.push(format!("{} not scanned", terminal::count(totals.unscanned as u64)));
    }
    terminal::say(format!(
        "{} in {} ({}): {}",
        terminal::counted(totals.outcomes.values().sum(), "scan"),
        terminal::duration(started.elapsed()),
        if outcomes.is_empty() { "no feeds".to_owned() } else { outcomes.join(", ") },
        terminal::summary(Outcome::Changed, &totals.stats),
    ));
    delivered?;
    Ok(if totals.unscanned > 0 || totals.outcomes.contains_key(&Outcome::Failed) {
        Exit::Failed
    } else {
        Exit::Success
    })
}
