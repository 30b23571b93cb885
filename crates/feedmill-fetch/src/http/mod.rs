//! Feeds at `http://` and `https://` URLs.

mod body_reader;
pub mod clients;
mod connector;
mod cookies;
pub mod download;
mod http1_only;
mod issuer;
mod oauth2;
pub mod own_server;
mod pacing;
mod paging;
mod status;
mod validators;
