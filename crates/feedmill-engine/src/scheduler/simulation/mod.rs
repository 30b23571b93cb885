//! The real scheduler on a paused clock.

mod backend;
mod tests;
