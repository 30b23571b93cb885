//! A bound on the connections that stay open between requests.
//!
//! reqwest's pool has no limit across hosts. So a request uses the pooled client only while it holds a
//! permit, which stays taken for as long as the pool may keep its connection. A request without one closes its
//! connection when it ends.
//!
//! A connection that has carried a large body is heavy: it keeps the read buffer that the body has grown. Only closing it
//! frees that, so beyond a limit, the next request on it is its last.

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

pub struct KeepAliveLimit {
    limit: usize,
    heavy_limit: usize,
    hasher: RandomState,
    state: Mutex<Permits>,
}

struct Permits {
    origins: HashMap<u64, OriginUse>,
    /// All permits, idle or in use.
    taken: usize,
    /// Those of them that are heavy.
    heavy: usize,
    swept_at: Instant,
}

struct OriginUse {
    requested_at: Instant,
    /// Its idle permits, oldest first. The pool too reuses the newest.
    idle: Vec<IdlePermit>,
}

struct IdlePermit {
    used_at: Instant,
    is_heavy: bool,
}

/// The right to use the pool for one request.
pub struct KeepAlivePermit<'a> {
    limit: &'a KeepAliveLimit,
    origin: u64,
    is_heavy: bool,
    /// Whether the request must ask the server to close the connection, since too many are heavy.
    pub is_last_use: bool,
}

impl KeepAliveLimit {
    pub fn new(limit: usize, heavy_limit: usize) -> Self {
        let state = Permits { origins: HashMap::new(), taken: 0, heavy: 0, swept_at: Instant::now() };
        Self { limit, heavy_limit, hasher: RandomState::new(), state: Mutex::new(state) }
    }

    pub fn take(&self, origin: impl Hash) -> Option<KeepAlivePermit<'_>> {
        let origin = self.hasher.hash_one(origin);
        let now = Instant::now();
        let mut state = self.lock();
        state.sweep(now);
        let is_known = state.origins.contains_key(&origin);
        let idle = state.origin(origin, now).idle.pop();
        if idle.is_none() {
            let limit = if is_known { self.limit } else { self.limit.div_ceil(FIRST_REQUEST_SHARE) };
            // Heavy connections that are never used again stay until they expire, so they must not pile up.
            if state.taken >= limit || state.heavy >= 2 * self.heavy_limit {
                return None;
            }
            state.taken += 1;
        }
        let is_heavy = idle.is_some_and(|idle| idle.is_heavy);
        Some(KeepAlivePermit {
            limit: self,
            origin,
            is_heavy,
            is_last_use: is_heavy && state.heavy > self.heavy_limit,
        })
    }

    fn lock(&self) -> MutexGuard<'_, Permits> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl KeepAlivePermit<'_> {
    /// Notes that the connection has carried a large body.
    pub fn mark_heavy(&mut self) {
        if !self.is_heavy {
            self.is_heavy = true;
            self.limit.lock().heavy += 1;
        }
    }
}

impl Drop for KeepAlivePermit<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        let mut state = self.limit.lock();
        if self.is_last_use {
            state.taken -= 1;
            state.heavy -= 1;
        } else {
            state.origin(self.origin, now).idle.push(IdlePermit { used_at: now, is_heavy: self.is_heavy });
        }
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
            self.taken -= closed;
            self.heavy -= origin.idle.drain(..closed).filter(|idle| idle.is_heavy).count();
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
        let limit = KeepAliveLimit::new(16, 2);
        assert_eq!((0..1000).filter_map(|host| limit.take(host)).count(), 2);
        let busy = || (0..20).filter_map(|_| limit.take("busy")).collect::<Vec<_>>().len();
        assert_eq!([busy(), busy()], [14, 14]);
        tokio::time::advance(PERMIT_LIFETIME + SWEEP_EVERY).await;
        assert_eq!((busy(), limit.lock().origins.len()), (16, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn heavy_connections_beyond_their_limit_are_used_once_more_and_admit_no_new_ones() {
        let limit = KeepAliveLimit::new(16, 2);
        let take_heavy = |_| {
            let mut permit = limit.take("busy")?;
            permit.mark_heavy();
            Some(permit)
        };
        assert_eq!((0..20).filter_map(take_heavy).collect::<Vec<_>>().len(), 4);
        assert_eq!([(); 4].map(|()| limit.take("busy").unwrap().is_last_use), [true, true, false, false]);
        tokio::time::advance(PERMIT_LIFETIME + SWEEP_EVERY).await;
        drop(limit.take("other"));
        let state = limit.lock();
        assert_eq!([state.taken, state.heavy], [1, 0]);
    }
}
