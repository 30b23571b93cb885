//! The scheduler's other way to run: every feed once, and then an end.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use feedmill_model::{Error, Outcome, Stats, Time};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{SWEEP, Scheduler, TICK};
use crate::schedule::world::World;

/// A burst waits this long for a paused host, and no longer.
const BURST_PATIENCE: Duration = Duration::from_secs(60);

/// What the scans of a burst came to.
#[derive(Default)]
pub struct Tally {
    pub outcomes: BTreeMap<Outcome, u64>,
    pub stats: Stats,
    pub unscanned: usize,
}

impl<W: World> Scheduler<W> {
    /// Scans every active feed once, longest unscanned first, and serves the requests that wait.
    pub async fn burst(mut self, stop: &CancellationToken) -> Result<Tally, Error> {
        let result = stop.run_until_cancelled(self.scan_all()).await;
        self.drain().await;
        result.transpose()?;
        Ok(Tally { unscanned: self.unscanned.map_or(0, |feeds| feeds.len()), ..self.tally })
    }

    async fn scan_all(&mut self) -> Result<(), Error> {
        let mut give_up_at = None;
        loop {
            let active = self.world.active().await?;
            let unscanned = self.unscanned.get_or_insert_with(|| active.iter().map(|due| due.feed).collect());
            let left: Vec<_> = active.into_iter().filter(|due| unscanned.contains(&due.feed)).collect();
            *unscanned = left.iter().map(|due| due.feed).collect();
            left.into_iter().for_each(|due| self.lineup.offer(due.feed, &due.host, (Time(due.rank), 0)));

            let mut next_look = Instant::now();
            self.look().await?;
            while self.lineup.running() + self.lineup.waiting() > 0 {
                self.turn(&mut next_look).await;
                if self.lineup.running() == 0 && self.is_stuck() {
                    return Ok(());
                }
            }
            // What is left was leased by another process. A dead one's leases end within their lifetime.
            let give_up_at =
                *give_up_at.get_or_insert(Instant::now() + self.world.config().1.lease.0 + SWEEP);
            if self.unscanned.as_ref().is_some_and(HashSet::is_empty) || Instant::now() > give_up_at {
                return Ok(());
            }
            sleep(TICK).await;
        }
    }

    fn is_stuck(&self) -> bool {
        let is_paused_for_long =
            self.lineup.next_unpause().is_some_and(|until| until > self.world.now() + BURST_PATIENCE);
        match self.world.outbox_is_full() {
            true => self.world.delivery_is_failing(),
            false => self.trouble.has_lasted(BURST_PATIENCE) || (is_paused_for_long && !self.trouble.is_on()),
        }
    }
}
