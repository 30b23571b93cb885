//! The handle for reports, and what they share.

use feedmill_model::Time;

use crate::cluster::unowned_shards;
use crate::db::{Connection, Statement};
use crate::error::Result;
use crate::store::Store;

/// Counts and lists feeds.
#[derive(Clone, Copy)]
pub struct Reports<'a>(pub(super) &'a Store);

impl Store {
    /// The reports about all feeds.
    pub fn reports(&self) -> Reports<'_> {
        Reports(self)
    }
}

/// The condition that a row of `checks` is late. [`Lateness::bind`] gives its parameters.
///
/// A live owner may have polled a feed and not stored that yet, so its feeds are late only if it lists them in `waiting`.
macro_rules! is_late {
    () => {
        "(due_at < ? AND is_paused = 0 AND (
           (SELECT 1 FROM waiting WHERE waiting.feed = checks.feed) IS NOT NULL
           OR checks.feed % 256 {in ints} AND (SELECT 1 FROM claims WHERE claims.feed = checks.feed) IS NULL))"
    };
}
pub(super) use is_late;

/// A table `late` with the `feed` and the `due_at` of each late feed. [`Lateness::bind_table`] gives its parameters.
macro_rules! late_feeds {
    () => {
        "(SELECT feed, due_at FROM checks WHERE feed IN (SELECT feed FROM waiting) AND due_at < ? AND is_paused = 0
          UNION ALL
          SELECT feed, due_at FROM checks WHERE feed > ? AND due_at < ? AND is_paused = 0 AND feed % 256 {in ints}
            AND (SELECT 1 FROM waiting WHERE waiting.feed = checks.feed) IS NULL
            AND (SELECT 1 FROM claims WHERE claims.feed = checks.feed) IS NULL) AS late "
    };
}
pub(super) use late_feeds;

/// What decides whether a feed is late.
pub(super) struct Lateness {
    due_before: Time,
    unowned: Vec<i64>,
}

impl Lateness {
    pub async fn read(db: &mut Connection, due_before: Time) -> Result<Lateness> {
        Ok(Lateness { due_before, unowned: unowned_shards(db).await? })
    }

    pub fn bind(&self, statement: Statement) -> Statement {
        statement.bind(self.due_before).bind(self.unowned.clone())
    }

    pub fn bind_table(&self, statement: Statement) -> Statement {
        // While every shard has an owner, the second part has no row to read.
        let after = if self.unowned.is_empty() { i64::MAX } else { 0 };
        self.bind(statement.bind(self.due_before).bind(after))
    }
}
