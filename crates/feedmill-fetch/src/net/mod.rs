//! What every protocol needs to reach a host: its addresses, TLS, and limits on open connections.

pub mod address;
mod address_cache;
pub mod descriptors;
pub mod dns;
pub mod failures;
pub mod keep_alive;
mod name_servers;
pub mod network;
mod self_signed;
pub mod tls;
