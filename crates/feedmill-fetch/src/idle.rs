//! A bound on the connections that stay open between requests.
//!
//! reqwest's pool has no limit across hosts. So a request uses the pooled client only while it holds a
//! place, which stays taken for as long as the pool may keep its connection. Other requests hang up.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// The pool looks for idle connections only once in each timeout.
const PLACE_LASTS: Duration = POOL_IDLE_TIMEOUT.saturating_mul(2);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Most hosts are not asked again soon, so a first request may use only one in this many places.
const NEWCOMERS_SHARE: usize = 8;

pub struct Places {
    limit: usize,
    hasher: RandomState,
    state: Mutex<State>,
}

struct State {
    origins: HashMap<u64, Origin>,
    taken: usize,
    swept_at: Instant,
}

struct Origin {
    asked_at: Instant,
    /// When each of its idle places was last used, oldest first. The pool too reuses the newest.
    idle: Vec<Instant>,
}

/// The right to leave one connection open.
pub struct Place<'a> {
    places: &'a Places,
    origin: u64,
}

impl Places {
    pub fn new(limit: usize) -> Self {
        let state = State { origins: HashMap::new(), taken: 0, swept_at: Instant::now() };
        Self { limit, hasher: RandomState::new(), state: Mutex::new(state) }
    }

    pub fn take(&self, origin: impl Hash) -> Option<Place<'_>> {
        let (origin, now) = (self.hasher.hash_one(origin), Instant::now());
        let mut state = self.lock();
        state.sweep(now);
        let is_known = state.origins.contains_key(&origin);
        if state.origin(origin, now).idle.pop().is_none() {
            if state.taken >= if is_known { self.limit } else { self.limit.div_ceil(NEWCOMERS_SHARE) } {
                return None;
            }
            state.taken += 1;
        }
        Some(Place { places: self, origin })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        self.places.lock().origin(self.origin, now).idle.push(now);
    }
}

impl State {
    fn origin(&mut self, origin: u64, now: Instant) -> &mut Origin {
        let origin = self.origins.entry(origin).or_insert(Origin { asked_at: now, idle: Vec::new() });
        origin.asked_at = now;
        origin
    }

    fn sweep(&mut self, now: Instant) {
        if now < self.swept_at + SWEEP_EVERY {
            return;
        }
        self.swept_at = now;
        self.origins.retain(|_, origin| {
            let closed = origin.idle.partition_point(|used_at| *used_at + PLACE_LASTS < now);
            self.taken -= origin.idle.drain(..closed).len();
            !origin.idle.is_empty() || now < origin.asked_at + POOL_IDLE_TIMEOUT
        });
        self.origins.shrink_to(2 * self.origins.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hosts_that_are_asked_once_leave_room_for_a_busy_one() {
        let places = Places::new(16);
        assert_eq!((0..1000).filter_map(|host| places.take(host)).count(), 2);
        let busy = || (0..20).filter_map(|_| places.take("busy")).collect::<Vec<_>>().len();
        assert_eq!([busy(), busy()], [14, 14]);
        tokio::time::advance(PLACE_LASTS + SWEEP_EVERY).await;
        assert_eq!((busy(), places.lock().origins.len()), (16, 1));
    }
}
