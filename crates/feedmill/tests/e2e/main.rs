//! Tests of the real binary, against real servers.

#![expect(clippy::disallowed_methods, reason = "real servers go by the real time")]

mod admin;
mod app;
mod browser;
mod commands;
mod delivery;
mod deploy;
mod faults;
mod fleet;
mod harness;
mod messages;
mod one_shot;
mod page;
mod polling;
mod previews;
mod released;
mod service;
mod shutdown;
mod snapshots;
mod spine;
mod stack;
mod web;
mod windows;
mod workers;
