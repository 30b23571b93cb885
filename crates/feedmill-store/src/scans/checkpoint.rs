//! Quiet polls, whose results wait in memory and are written together.

use feedmill_model::FeedStats;

use super::handle::Scans;
use super::lease::Lease;
use crate::db::{Row, sql, tuple};
use crate::error::Result;
use crate::state::{Check, FeedNo, QuietPoll, State};

/// The most checks in one transaction, so that a checkpoint keeps no commit waiting for long.
const CHECKS_PER_TRANSACTION: usize = 2048;

impl Scans {
    /// Ends a lease whose poll has changed nothing durable. This writes nothing.
    pub fn note_quiet(&self, lease: &Lease, quiet: QuietPoll) {
        let check = Check { stamp: lease.stamp, schedule: lease.feed.schedule, quiet: Some(quiet) };
        self.node.store.0.checks.lock().insert(lease.feed.no, check);
    }

    /// Writes the results of some of the quiet polls so far, those of the first feeds that follow `after`. Returns
    /// the last of these feeds, or `None` if there was none. `publish` gets each result as its feed's latest scan,
    /// and is called before that feed's next commit returns.
    pub async fn checkpoint(
        &self,
        after: FeedNo,
        publish: Option<&(dyn Fn(FeedStats) + Sync)>,
    ) -> Result<Option<FeedNo>> {
        let pending = &self.node.store.0.checks;
        let checks: Vec<(FeedNo, Check)> = pending
            .lock()
            .range(after + 1..)
            .take(CHECKS_PER_TRANSACTION)
            .map(|(no, it)| (*no, *it))
            .collect();
        let Some((last, _)) = checks.last() else { return Ok(None) };
        self.write_checks(&checks).await?;
        let rows = match publish {
            Some(_) => self.read_states(&checks).await?,
            None => Vec::new(),
        };
        let mut pending = pending.lock();
        for row in &rows {
            // If a commit has removed the check meanwhile, its newer stats must not be overwritten.
            let check = pending.get(&row.get("no")?).filter(|check| row.get("stamp") == Ok(check.stamp));
            if let Some((publish, stats)) = publish.zip(check.and_then(|check| feed_stats(row, check))) {
                publish(stats);
            }
        }
        for (feed, written) in &checks {
            if pending.get(feed) == Some(written) {
                pending.remove(feed);
            }
        }
        Ok(Some(*last))
    }

    async fn write_checks(&self, checks: &[(FeedNo, Check)]) -> Result<()> {
        // A row that is locked is about to get a new stamp, and waiting for it could end in a deadlock.
        let update = sql!(
            "UPDATE checks SET due_at = v.due_at, download_class = v.class, scanned_at = v.scanned_at, quiet = v.quiet
             FROM {rows key:int stamp:int due_at:int class:int scanned_at:int quiet:blob}
             WHERE feed = v.key AND checks.stamp = v.stamp AND checks.scanned_at <= v.scanned_at {check_is_free}"
        );
        let row = |(feed, Check { stamp, schedule, quiet }): &(FeedNo, Check)| {
            let quiet = quiet.map(QuietPoll::encode);
            tuple![*feed, *stamp, schedule.due_at, schedule.class as i64, schedule.scanned_at, quiet]
        };
        let mut db = self.node.store.write().await?;
        db.run_batched(update, checks.iter().map(row).collect()).await?;
        db.commit().await
    }

    async fn read_states(&self, checks: &[(FeedNo, Check)]) -> Result<Vec<Row>> {
        let select = sql!(
            "SELECT no, id, summary, state, stamp FROM feeds JOIN checks ON feed = no WHERE no {in ints}"
        );
        let feeds = Vec::from_iter(checks.iter().map(|(feed, _)| *feed));
        self.node.store.read().await?.all(select.bind(feeds)).await
    }
}

fn feed_stats(row: &Row, check: &Check) -> Option<FeedStats> {
    let mut state = State::from_row(row).ok()?;
    check.quiet?.apply(&mut state, check.schedule.scanned_at);
    Some(state.last?.stats_of(row.get("id").ok()?))
}
