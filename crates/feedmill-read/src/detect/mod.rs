//! Finds a feed's layout and identity from its start, as far as they are neither set nor stored.

pub mod error_response;
pub mod identity;
pub mod keys;
pub mod layout;
pub mod sampling;
pub mod survey;
