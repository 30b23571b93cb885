//! Feedmill downloads feeds, finds what changed, and queues the changes in Redis.
//!
//! This crate is the program around `feedmill-engine` and `feedmill-deliver`. The [`cli`] reads the [`config`] and
//! runs one command, which prints through the [`terminal`]. The `run` command starts the [`daemon`] and its
//! [`admin`] server, which report through [`telemetry`].

mod admin;
mod allocator;
mod cli;
mod config;
mod daemon;
mod listener;
mod report;
mod telemetry;
mod terminal;
mod websub;

use std::process::ExitCode;

use feedmill_deliver::is_closed_output;

fn main() -> ExitCode {
    // With two providers linked, rustls would panic rather than choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match cli::main() {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(cli::Errors(errors)) if errors.iter().all(is_closed_output) => ExitCode::SUCCESS,
        Err(cli::Errors(errors)) => {
            errors.iter().for_each(terminal::error);
            ExitCode::from(cli::Exit::Failed as u8)
        }
    }
}
