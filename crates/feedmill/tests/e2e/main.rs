//! Tests of the real binary, against real servers.

#![expect(clippy::disallowed_methods, reason = "real servers go by the real time")]

mod admin;
mod app;
mod browser;
mod commands;
mod console;
mod credentials;
mod delivery;
mod deploy;
mod fairness;
mod faults;
mod file_sources;
mod fleet;
mod guards;
mod harness;
mod health;
mod isolation;
mod jobs;
mod limits;
mod managing;
mod messages;
mod one_shot;
mod outages;
mod paging;
mod podcasts;
mod polling;
mod postgres_tls;
mod previews;
mod products;
mod released;
mod requests;
mod retries;
mod routes;
mod secrets;
mod service;
mod shutdown;
mod snapshots;
mod spine;
mod stack;
mod traces;
mod upgrades;
mod web;
mod windows;
mod workers;
