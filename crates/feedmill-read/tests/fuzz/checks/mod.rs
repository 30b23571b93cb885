//! What each fuzz target checks. The targets in `fuzz/` and the tests beside this folder both call it.

pub mod csv;
pub mod detect;
mod eager;
pub mod json;
pub mod predict;
mod read;
pub mod rules;
mod runs;
#[cfg(feature = "sheets")]
pub mod sheet;
pub mod xml;
pub mod xml_repair;
