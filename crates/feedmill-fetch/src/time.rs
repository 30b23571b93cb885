//! The program's clock, in the form that the times of files and of HTTP have.

use std::time::SystemTime;

use feedmill_model::{Clock, Time};

pub fn now(clock: Clock) -> SystemTime {
    SystemTime::UNIX_EPOCH + clock.now().since(Time(0))
}
