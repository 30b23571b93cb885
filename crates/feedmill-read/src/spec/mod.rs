//! The settings that decide how a feed is read.

pub mod address;
pub mod encoding_label;
pub mod limits;
pub mod read_spec;
pub mod record_path;
