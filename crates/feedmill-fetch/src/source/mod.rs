//! Where a feed is and how to ask for it. Nothing here does I/O.

pub mod byte_names;
pub mod file_server;
pub mod http;
pub mod page_request;
mod placeholders;
#[cfg(feature = "s3")]
pub mod s3;
pub mod spec;
