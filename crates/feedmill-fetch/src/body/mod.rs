//! Where a body goes as it arrives, and how much memory that may take.

pub mod budget;
mod direct_writes;
pub mod spool;
pub mod turns;
