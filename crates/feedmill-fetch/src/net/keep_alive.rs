//! A bound on the connections that stay open between requests.
//!
//! reqwest's pool has no limit across hosts. So a request uses the pooled client only while it holds a
//! permit, which stays taken for as long as the pool may keep its connection. A request without one closes its
//! connection when it ends.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// The pool looks for idle connections only once in each timeout, so one can stay open for twice as long.
const PERMIT_LIFETIME: Duration = POOL_IDLE_TIMEOUT.saturating_mul(2);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Most hosts are not asked again soon, so first requests may use only one in this many permits.
const FIRST_REQUEST_SHARE: usize = 8;
/// A connection keeps the read buffer that a large body has grown, so from then on it counts as this many.
const HEAVY_WEIGHT: usize = 4;

pub struct KeepAliveLimit {
    limit: usize,
    hasher: RandomState,
    state: Mutex<Permits>,
}

struct Permits {
    origins: HashMap<u64, OriginUse>,
    /// The weight of all permits, idle or in use.
    taken: usize,
    swept_at: Instant,
}

struct OriginUse {
    requested_at: Instant,
    /// Its idle permits, oldest first. The pool too reuses the newest.
    idle: Vec<IdlePermit>,
}

struct IdlePermit {
    used_at: Instant,
    weight: usize,
}

/// The right to leave one connection open.
pub struct KeepAlivePermit<'a> {
    limit: &'a KeepAliveLimit,
    origin: u64,
    weight: usize,
}

impl KeepAliveLimit {
    pub fn new(limit: usize) -> Self {
        let state = Permits { origins: HashMap::new(), taken: 0, swept_at: Instant::now() };
        Self { limit, hasher: RandomState::new(), state: Mutex::new(state) }
    }

    pub fn take(&self, origin: impl Hash) -> Option<KeepAlivePermit<'_>> {
        let origin = self.hasher.hash_one(origin);
        let now = Instant::now();
        let mut state = self.lock();
        state.sweep(now);
        let is_known = state.origins.contains_key(&origin);
        let idle = state.origin(origin, now).idle.pop();
        if idle.is_none() {
            if state.taken >= if is_known { self.limit } else { self.limit.div_ceil(FIRST_REQUEST_SHARE) } {
                return None;
            }
            state.taken += 1;
        }
        Some(KeepAlivePermit { limit: self, origin, weight: idle.map_or(1, |idle| idle.weight) })
    }

    fn lock(&self) -> MutexGuard<'_, Permits> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl KeepAlivePermit<'_> {
    /// Notes that the connection has carried a large body.
    pub fn mark_heavy(&mut self) {
        self.limit.lock().taken += HEAVY_WEIGHT - self.weight;
        self.weight = HEAVY_WEIGHT;
    }
}

impl Drop for KeepAlivePermit<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        self.limit
            .lock()
            .origin(self.origin, now)
            .idle
            .push(IdlePermit { used_at: now, weight: self.weight });
    }
}

impl Permits {
    fn origin(&mut self, origin: u64, now: Instant) -> &mut OriginUse {
        let origin = self.origins.entry(origin).or_insert(OriginUse { requested_at: now, idle: Vec::new() });
        origin.requested_at = now;
        origin
    }

    fn sweep(&mut self, now: Instant) {
        if now < self.swept_at + SWEEP_EVERY {
            return;
        }
        self.swept_at = now;
        self.origins.retain(|_, origin| {
            let closed = origin.idle.partition_point(|idle| idle.used_at + PERMIT_LIFETIME < now);
            self.taken -= origin.idle.drain(..closed).map(|idle| idle.weight).sum::<usize>();
            !origin.idle.is_empty() || now < origin.requested_at + POOL_IDLE_TIMEOUT
        });
        self.origins.shrink_to(2 * self.origins.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hosts_that_are_asked_once_leave_room_for_a_busy_one() {
        let limit = KeepAliveLimit::new(16);
        assert_eq!((0..1000).filter_map(|host| limit.take(host)).count(), 2);
        let busy = || (0..20).filter_map(|_| limit.take("busy")).collect::<Vec<_>>().len();
        assert_eq!([busy(), busy()], [14, 14]);
        tokio::time::advance(PERMIT_LIFETIME + SWEEP_EVERY).await;
        assert_eq!((busy(), limit.lock().origins.len()), (16, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn connections_that_carried_large_bodies_leave_room_for_fewer_until_they_close() {
        let limit = KeepAliveLimit::new(16);
        let take_heavy = |_| {
            let mut permit = limit.take("busy")?;
            permit.mark_heavy();
            Some(permit)
        };
        for _ in 0..2 {
            assert_eq!((0..20).filter_map(take_heavy).collect::<Vec<_>>().len(), 4);
        }
        tokio::time::advance(PERMIT_LIFETIME + SWEEP_EVERY).await;
        assert_eq!((0..20).filter_map(|_| limit.take("busy")).collect::<Vec<_>>().len(), 16);
    }
}
