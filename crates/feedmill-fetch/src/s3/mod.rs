//! Feeds in S3 buckets. Each request is a signed URL that the HTTP transport downloads.

mod client;
mod credentials;
mod listing;
pub mod transport;
