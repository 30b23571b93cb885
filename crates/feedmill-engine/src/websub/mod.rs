//! The WebSub subscriber, apart from its HTTP server.
//!
//! A scan stores a subscription for each feed that names a hub. [`HubRequests`] asks the hubs, which answer by calling
//! back, and [`Callbacks`] decides what those calls mean.

mod callbacks;
mod requests;

pub use self::callbacks::{Callbacks, Verification};
pub use self::requests::HubRequests;
