//! The addresses of the hosts that were looked up lately.
//!
//! hickory's own cache keeps whole DNS messages, which is too much for the thousands of hosts of a fleet.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hickory_resolver::proto::rr::Name;

const MAX_NAMES: usize = 16_384;
/// A full cache looks for expired answers no more often than this.
const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// The addresses of a name.
#[derive(Clone, Debug)]
pub struct Found {
    pub addresses: Vec<IpAddr>,
    pub valid_until: Instant,
}

#[derive(Default)]
pub struct AddressCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_name: HashMap<Box<str>, Found>,
    next_sweep: Option<Instant>,
}

impl AddressCache {
    pub fn get(&self, name: &Name, now: Instant) -> Option<Vec<IpAddr>> {
        let entries = self.lock();
        let found = entries.by_name.get(name.to_ascii().as_str())?;
        (now < found.valid_until).then(|| found.addresses.clone())
    }

    /// While the cache is full of valid answers, it takes no further name.
    pub fn insert(&self, name: &Name, found: Found, now: Instant) {
        let name = name.to_ascii().into_boxed_str();
        let Entries { by_name, next_sweep } = &mut *self.lock();
        if by_name.len() >= MAX_NAMES && next_sweep.is_none_or(|at| at <= now) {
            by_name.retain(|_, found| now < found.valid_until);
            *next_sweep = Some(now + SWEEP_EVERY);
        }
        if by_name.len() < MAX_NAMES || by_name.contains_key(&name) {
            by_name.insert(name, found);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_expire_and_then_make_room_for_others() {
        let cache = AddressCache::default();
        let name = |no: usize| Name::from_ascii(format!("host-{no}.test.")).unwrap();
        let start = Instant::now();
        let later = start + 6 * SWEEP_EVERY;
        let found = |valid_until| Found { addresses: vec![[192, 0, 2, 1].into()], valid_until };
        (0..=MAX_NAMES).for_each(|no| cache.insert(&name(no), found(later), start));
        let known = |now| [0, MAX_NAMES].map(|no| cache.get(&name(no), now).is_some());
        assert_eq!([known(start), known(later)], [[true, false], [false, false]]);
        cache.insert(&name(MAX_NAMES), found(later + SWEEP_EVERY), later);
        assert_eq!((known(later), cache.lock().by_name.len()), ([false, true], 1));
    }
}
