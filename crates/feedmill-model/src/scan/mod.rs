//! What a scan finds out, and what it leaves for the next one.

pub mod hold;
pub mod identity;
pub mod links;
pub mod outcome;
pub mod problem;
pub mod wholeness;
