//! The daemon: the engine's scheduler, and beside it the tasks that deliver, take commands and do maintenance.

mod backend;
mod delivery;
mod health;
mod inbox;
mod inspector;
mod lifecycle;
mod maintenance;
#[cfg(test)]
mod quiet_polls;
mod reload;
mod signals;
mod state;

pub use self::inspector::Turn;
pub use self::lifecycle::Service;
pub use self::signals::Signals;
pub use self::state::Daemon;
