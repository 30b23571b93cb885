//! Tests of the real binary, against real servers.

mod app;
mod commands;
mod delivery;
mod faults;
mod harness;
mod messages;
mod one_shot;
mod spine;
mod stack;
mod windows;
mod workers;
