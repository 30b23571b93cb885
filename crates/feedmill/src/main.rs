//! Feedmill downloads feeds, finds what changed, and queues the changes in Redis.
//!
//! Every scan takes the [`pipeline`]. The [`daemon`] runs it on a [`schedule`] and as [`commands`] ask,
//! the [`cli`] runs it once, and the [`relay`] delivers what it committed. The [`admin`] server shows it all.

mod admin;
mod cli;
mod commands;
mod config;
mod daemon;
mod lines;
mod member;
mod pipeline;
mod relay;
mod retained;
mod schedule;
mod snapshot;
mod terminal;
mod threads;
mod view;

use std::process::ExitCode;

fn main() -> ExitCode {
    // With two providers linked, rustls would panic rather than choose.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match cli::run() {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(cli::Errors(errors)) if errors.iter().all(terminal::is_closed) => ExitCode::SUCCESS,
        Err(cli::Errors(errors)) => {
            errors.iter().for_each(terminal::error);
            ExitCode::from(cli::Exit::Failed as u8)
        }
    }
}
