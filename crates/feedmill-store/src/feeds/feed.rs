//! A feed, as far as a poll needs it.

use std::sync::Arc;

use feedmill_model::{Error, MaskedUrl, Settings, Time};

use super::global::GlobalSettings;
use super::names::{Origin, Sink};
use crate::db::Row;
use crate::error::Result;
use crate::state::{Check, FeedNo, Schedule, State};

/// A feed's settings, schedule and state at the time it was read.
#[derive(Clone, Debug)]
pub struct Feed {
    /// The feed's number, by which other tables refer to it.
    pub no: FeedNo,
    /// How the feed was added.
    pub origin: Origin,
    /// The feed's own settings, with its profile's and the defaults filled in.
    pub settings: Arc<Settings>,
    /// The host that the scheduler counts this feed's downloads against.
    pub host: String,
    /// Whether scheduled scans are suspended.
    pub paused: bool,
    /// When the feed was last resumed.
    pub resumed_at: Option<Time>,
    /// Whether `rekey` has allowed its one change of identity. The settings then lack it.
    pub rekey_used: bool,
    /// The version of the feed's latest message.
    pub version: i64,
    /// Where the feed's messages go, or `None` if that has not been decided yet.
    pub sink: Option<Sink>,
    /// When and how the feed is polled next.
    pub schedule: Schedule,
    /// Its lease at a hub, if it has one.
    pub subscribed: Option<Subscribed>,
    /// What earlier scans recorded about the feed.
    pub state: State,
    /// What keeps Feedmill itself from working on the feed.
    pub faults: Faults,
}

/// What a poll needs to know of a feed's WebSub subscription.
#[derive(Clone, Copy, Debug)]
pub struct Subscribed {
    /// When the lease ends.
    pub until: Time,
    /// When the scan for the latest notice was due.
    pub noticed_at: Option<Time>,
}

/// What is wrong on Feedmill's side. The errors are boxed, since few feeds have any.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// Why the feed's last task could not be committed, or why its row could not be read then.
    pub uncommitted: Option<Box<Error>>,
    /// Why the row cannot be read now. What is unreadable has its default, and is never written back.
    pub damage: Option<Box<Error>>,
    /// Says which variable of the feed's secrets is not set in this process, which therefore cannot download it.
    pub unset_variable: Option<Box<Error>>,
}

impl Faults {
    /// Gives the value of a column, or its default if it is damaged. That must not fail the other feeds of a query.
    pub(crate) fn unless_damaged<T: Default>(&mut self, id: &str, column: Result<T>) -> T {
        column.unwrap_or_else(|cause| {
            let hint = "store its settings again with `put` or `feedmill feeds add`, which keeps its snapshot, or \
                        remove it; a feed of the config file is repaired by a reload";
            self.damage.get_or_insert_with(|| Box::new(cause.at(format!("the feed {id}")).hint(hint)));
            T::default()
        })
    }
}

impl Feed {
    /// The id by which users and messages name the feed.
    pub fn id(&self) -> &str {
        self.settings.id()
    }

    /// The adopted permanent redirect, unless the feed's `url` has changed since.
    pub fn moved_to(&self) -> Option<&MaskedUrl> {
        self.state.moved.as_ref().filter(|moved| moved.is_from(self.settings.url())).map(|moved| &moved.to)
    }

    /// Why the row cannot be read, or why the last scan failed or could not be committed.
    pub fn failure(&self) -> Option<&Error> {
        self.faults.damage.as_deref().or(self.faults.uncommitted.as_deref()).or(self.state.error())
    }

    /// The version for messages created at `now`. Versions follow the clock, so they keep rising even after
    /// an older backup is restored.
    pub fn next_version(&self, now: Time) -> i64 {
        now.0.max(self.version + 1)
    }

    /// The time since which every change of a record has been kept, if the feed has `keep_history`. Before the first
    /// task with that setting, it is when the records last changed.
    pub fn past_since(&self) -> Option<Time> {
        let unchanged_since = || Time(self.version).max(self.state.changed_at.unwrap_or_default());
        self.settings.keep_history().map(|_| self.state.past_since.map_or_else(unchanged_since, Time))
    }

    /// Reads a row of `feeds`. `look` is shown the feed's own settings before the defaults are added to them.
    pub(crate) fn from_row(
        row: &Row,
        check: Check,
        global: &GlobalSettings,
        look: impl FnOnce(&Settings),
    ) -> Result<Feed> {
        let id: &str = row.get("id")?;
        let mut faults = Faults::default();
        let origin = faults.unless_damaged(id, row.get("origin").and_then(Origin::parse).map(Some));
        let origin = origin.unwrap_or(Origin::Command);
        let sink = match (origin, global.sink) {
            (Origin::Config | Origin::Command, Some(Sink::Redis)) => global.sink,
            _ => faults.unless_damaged(id, Sink::from_row(row)),
        };
        let mut state = faults.unless_damaged(id, State::from_row(row));
        check.quiet.into_iter().for_each(|quiet| quiet.apply(&mut state, check.schedule.scanned_at));
        for moved in state.moved.iter_mut().chain(&mut state.moving) {
            let _ = moved.to.expand_variables();
        }

        let rekey_used = row.flag("rekey_used")?;
        let without_used_rekey =
            |settings: &mut Settings| settings.rekey.take_if(|is_on| *is_on && rekey_used);
        let mut own: Settings = faults.unless_damaged(id, row.json("settings"));
        if own.id() != id {
            own.id = Some(id.to_owned());
        }
        without_used_rekey(&mut own);
        // Which credentials the feed inherits depends on its host, which a variable may give.
        let _ = own.expand_variables();
        look(&own);
        let mut settings = global.defaults.apply_known(own, origin.author());
        without_used_rekey(&mut settings);
        faults.unset_variable = settings.expand_variables().err().map(Box::new);
        faults.uncommitted = row.json("error").unwrap_or_default();
        Ok(Feed {
            no: row.get("no")?,
            origin,
            settings: Arc::new(settings),
            host: row.get("host")?,
            paused: row.flag("paused")?,
            resumed_at: row.time("resumed_at")?,
            rekey_used,
            version: row.get("version")?,
            sink,
            schedule: check.schedule,
            subscribed: match row.time("subscribed_until")? {
                Some(until) => Some(Subscribed { until, noticed_at: row.time("noticed_at")? }),
                None => None,
            },
            state,
            faults,
        })
    }
}

/// The value of the `failure_code` column.
pub fn failure_code(failure: Option<&Error>) -> &'static str {
    failure.map_or("", |error| error.code.as_str())
}
