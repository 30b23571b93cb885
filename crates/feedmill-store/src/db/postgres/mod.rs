//! Connections to PostgreSQL, which survive a server that goes silent, restarts or becomes read-only.

mod pool;
mod server;
mod tls;
mod url;

pub use pool::{Checkout, Pool};
#[cfg(test)]
pub use server::SETTINGS;
pub use server::Server;
pub use url::Target;
