//! The commands of the `feedmill` program.

mod access;
mod args;
mod changes;
mod check;
mod compare;
mod database;
mod dispatch;
mod exit;
mod feed_block;
mod feeds;
mod flags;
mod import;
mod inspect;
mod manual;
mod overrides;
#[cfg(test)]
mod reference;
mod replay;
mod run;
mod scan;
mod source;
mod status;

pub use self::dispatch::main;
pub use self::exit::{Errors, Exit};
