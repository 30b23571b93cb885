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
mod health;
mod import;
mod inspect;
mod manual;
mod open;
mod overrides;
mod records;
#[cfg(test)]
mod reference;
mod remove;
mod replay;
mod run;
mod scan;
mod source;
mod status;
mod tasks;

pub use self::dispatch::main;
pub use self::exit::{Errors, Exit};
