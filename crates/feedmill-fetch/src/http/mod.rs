//! Feeds at `http://` and `https://` URLs.

mod clients;
mod cookies;
mod dates;
mod deadline;
pub mod download;
mod hop;
mod http1_only;
mod hub;
mod issuer;
mod links;
mod oauth2;
pub mod own_server;
mod paging;
mod receive;
mod redirects;
mod send;
mod status;
mod validators;
