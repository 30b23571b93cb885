//! A task's run of failures: logged when it starts, changes and ends, and retried ever more slowly.

use std::time::Duration;

use feedmill_model::{Code, Error, printable};
use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const REMIND_EVERY: Duration = Duration::from_secs(60);

pub struct Trouble {
    what: &'static str,
    run: Option<Run>,
}

struct Run {
    since: Instant,
    logged: Option<(Instant, Code)>,
}

impl Trouble {
    pub fn new(what: &'static str) -> Trouble {
        Trouble { what, run: None }
    }

    /// Returns how long to wait before trying again.
    pub fn note(&mut self, error: &Error) -> Duration {
        let run = self.run.get_or_insert(Run { since: Instant::now(), logged: None });
        if run.logged.is_none_or(|(at, code)| code != error.code || at.elapsed() > REMIND_EVERY) {
            run.logged = Some((Instant::now(), error.code));
            let (place, hint) = (error.place.as_deref(), error.hint.as_deref());
            let cause = printable(&error.message);
            tracing::error!(code = %error.code, place, hint, "{} is waiting: {cause}", self.what);
        }
        (run.since.elapsed() / 4).clamp(FIRST_RETRY, LONGEST_RETRY)
    }

    pub fn end(&mut self) {
        if self.run.take().is_some() {
            tracing::info!("{} works again", self.what);
        }
    }

    pub fn is_on(&self) -> bool {
        self.run.is_some()
    }

    pub fn has_lasted(&self, time: Duration) -> bool {
        self.run.as_ref().is_some_and(|run| run.since.elapsed() > time)
    }
}
