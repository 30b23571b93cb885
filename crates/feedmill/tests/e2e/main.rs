//! Tests of the real binary, against real servers.

#![expect(clippy::disallowed_methods, reason = "real servers go by the real time")]

mod access;
mod admin;
mod app;
mod audit;
mod browser;
mod clocked;
mod commands;
mod console;
mod costs;
mod credentials;
mod delivery;
mod deploy;
mod fairness;
mod faults;
mod faulty_publishers;
mod feed_ends;
mod file_sources;
mod fleet;
mod guards;
mod harness;
mod health;
mod history;
mod isolation;
mod jobs;
#[cfg(all(feature = "ftp", feature = "otlp", feature = "sftp"))]
mod leaks;
mod limits;
mod managing;
mod manual;
mod merge_model;
mod messages;
#[cfg(all(feature = "ftp", feature = "sftp"))]
mod odd_servers;
mod one_shot;
mod origins;
mod outages;
mod overrides;
mod paging;
mod podcasts;
mod polling;
mod postgres_tls;
mod previews;
mod product_workers;
mod products;
mod recipes;
mod released;
mod requests;
mod retries;
mod routes;
#[cfg(feature = "s3")]
mod s3;
mod secrets;
mod service;
mod shop;
mod shutdown;
mod snapshots;
mod spine;
mod stack;
mod supplements;
#[cfg(feature = "otlp")]
mod traces;
mod upgrades;
mod uploads;
mod web;
mod websub;
mod whole_files;
mod whole_pages;
mod windows;
#[cfg(not(feature = "otlp"))]
mod without_otlp;
mod workers;
