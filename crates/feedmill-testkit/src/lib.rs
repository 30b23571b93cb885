//! Generators and real servers for Feedmill's tests and benchmarks.
//!
//! A [`Catalogue`] is a shop feed that changes in known ways. The default feature `servers` adds
//! `Postgres`, `PgBouncer`, `Redis` (also as `Sentinels` or a `Cluster`), the HTTP `Server`, `Ftp`, `Sftp`, `S3` and a TCP `Proxy`,
//! each on a loopback port of its own. Everything here panics on failure, as a test should.
//!
//! ```
//! use feedmill_testkit::{Catalogue, Layout};
//!
//! let mut shop = Catalogue::new(100, 7);
//! let truth = shop.change(1, 2, 3);
//! assert_eq!(truth.changes(Layout::Csv).len(), 6);
//! assert_eq!(shop.records(Layout::Csv).len(), 98);
//! ```

pub mod catalogue;
#[cfg(feature = "servers")]
mod file_servers;
#[cfg(feature = "servers")]
mod pgbouncer;
#[cfg(feature = "servers")]
mod postgres;
#[cfg(feature = "servers")]
mod process;
#[cfg(feature = "servers")]
mod proxy;
#[cfg(feature = "servers")]
mod redis;
#[cfg(feature = "servers")]
mod s3;
#[cfg(feature = "servers")]
mod server;
#[cfg(feature = "servers")]
mod topology;

pub use catalogue::{Catalogue, Layout, Product, Truth};
#[cfg(feature = "servers")]
pub use {
    self::redis::Redis,
    file_servers::{Ftp, Sftp},
    pgbouncer::PgBouncer,
    postgres::Postgres,
    process::{Program, free_port, wait_until},
    proxy::Proxy,
    s3::S3,
    server::{Certificate, Gate, Received, Reply, Server, TlsFiles},
    topology::{Cluster, Sentinels},
};
