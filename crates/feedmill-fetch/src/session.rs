//! What the downloads of one scan have in common.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

/// The fingerprint of each SFTP server, by its host and port.
pub type HostKeys = BTreeMap<String, String>;

/// One scan's cookies and host keys, and how much of its `timeout` and `max_size` it has used.
pub struct Session {
    pub(crate) started: Instant,
    /// The size of the finished downloads of the current walk.
    pub(crate) bytes: AtomicU64,
    pub(crate) cookies: CookieJar,
    host_keys: Mutex<HostKeys>,
}

impl Session {
    /// Starts the scan's time. `host_keys` are those that earlier scans have seen.
    pub fn new(host_keys: HostKeys) -> Session {
        Session {
            started: Instant::now(),
            bytes: 0.into(),
            cookies: CookieJar::default(),
            host_keys: host_keys.into(),
        }
    }

    /// When the current walk began.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// Gives another walk through the same pages a `timeout` and a `max_size` of its own.
    pub fn start_walk(&mut self) {
        self.started = Instant::now();
        self.bytes = 0.into();
    }

    /// The known host keys, with those that this scan saw first.
    pub fn host_keys(&self) -> MutexGuard<'_, HostKeys> {
        self.host_keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The cookies that servers have set during one scan.
#[derive(Default)]
pub struct CookieJar(Mutex<Vec<Cookie>>);

pub struct Cookie {
    pub host: String,
    pub name: String,
    pub value: String,
    pub is_secure: bool,
}

impl CookieJar {
    pub fn lock(&self) -> MutexGuard<'_, Vec<Cookie>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_walk_has_its_own_time() {
        let mut session = Session::new(HostKeys::new());
        let first = session.started();
        session.started -= Duration::from_secs(1);
        session.start_walk();
        assert!(session.started() >= first);
    }
}
