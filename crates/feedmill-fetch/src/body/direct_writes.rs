//! Lets a download write to its file on its own thread, for as long as the disk takes writes at once.
//!
//! A write to the page cache costs less than handing it to another thread. A busy disk can stall any write, though, so
//! only one thread at a time may write directly, and after a slow write none does for a while.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Longer than a thread waits for a busy core, and shorter than the kernel holds back a writer for a busy disk.
const SLOW_WRITE: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_secs(30);

/// Holds the time until which direct writes are paused. It is locked during each of them.
#[derive(Default)]
pub struct DirectWrites(Mutex<Option<Instant>>);

impl DirectWrites {
    /// Runs `write` and returns its result, unless it has to be left to a blocking thread.
    pub fn try_run<T>(&self, write: impl FnOnce() -> T) -> Option<T> {
        let mut paused_until = self.0.try_lock().ok()?;
        let started = Instant::now();
        if paused_until.is_some_and(|until| started < until) {
            return None;
        }
        let result = write();
        *paused_until = (started.elapsed() > SLOW_WRITE).then(|| Instant::now() + PAUSE);
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_write_is_direct_during_another_or_after_a_slow_one() {
        let direct = DirectWrites::default();
        let slow_write = || {
            std::thread::sleep(2 * SLOW_WRITE);
            direct.try_run(|| ())
        };
        assert_eq!(direct.try_run(slow_write), Some(None));
        assert_eq!(direct.try_run(|| ()), None);
    }
}
