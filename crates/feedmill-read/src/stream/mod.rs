//! Cuts a feed into chunks of raw records.

pub mod chunk_limiter;
pub mod group;
pub mod leftovers;
pub mod open_list;
pub mod parts;
pub mod pieces;
pub mod reader;
pub mod record_stream;
pub mod shared;
