//! Tests of the real binary, against real servers.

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
mod released;
mod service;
mod spine;
mod stack;
mod web;
mod windows;
mod workers;
