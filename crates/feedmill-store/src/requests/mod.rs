//! Requests, which are the stored commands that wait for work on a feed.

mod pending;
mod request;

pub(crate) use self::pending::{add, pending_requests};
pub use self::request::{Request, RequestKind, Task};
