//! Connections to PostgreSQL, which survive a server that goes silent, restarts or becomes read-only.

mod pool;
mod server;
mod tls;
mod url;

pub use pool::{Checkout, Pool};
pub use server::Server;
pub use url::Target;
