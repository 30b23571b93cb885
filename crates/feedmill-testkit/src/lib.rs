//! Generators and real servers for Feedmill's tests and benchmarks.
//!
//! A [`Catalogue`] is a shop feed that changes in known ways. The default feature `servers` adds
//! `Postgres`, `Redis` and the HTTP `Server`, each on a loopback port of its own. Everything here panics
//! on failure, as a test should.

pub mod catalogue;
#[cfg(feature = "servers")]
mod postgres;
#[cfg(feature = "servers")]
mod process;
#[cfg(feature = "servers")]
mod redis;
#[cfg(feature = "servers")]
mod server;

pub use catalogue::{Catalogue, Layout, Product, Truth};
#[cfg(feature = "servers")]
pub use {
    self::redis::Redis,
    postgres::Postgres,
    process::free_port,
    server::{Certificate, Received, Reply, Server},
};
