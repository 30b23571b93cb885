//! Tests of the real binary, against real servers.

mod admin;
mod app;
mod commands;
mod delivery;
mod faults;
mod fleet;
mod harness;
mod messages;
mod one_shot;
mod polling;
mod service;
mod spine;
mod stack;
mod web;
mod windows;
mod workers;
