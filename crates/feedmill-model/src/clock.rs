//! The source of the current time.

use crate::Time;

/// Tells the current time. The program makes one and passes it down, so that a test can pass its own.
#[derive(Clone, Copy)]
pub struct Clock(fn() -> Time);

impl Clock {
    /// The system's clock.
    #[expect(clippy::disallowed_methods, reason = "this is the clock that everything else is given")]
    pub fn system() -> Clock {
        Clock(Time::now)
    }

    /// A clock that asks `now` for the time.
    pub fn new(now: fn() -> Time) -> Clock {
        Clock(now)
    }

    /// The current time.
    pub fn now(self) -> Time {
        self.0()
    }
}
