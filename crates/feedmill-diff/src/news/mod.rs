//! What only news and podcast feeds need: telling their entries apart, and what they say about themselves.

pub mod entries;
pub mod entry_changed;
pub mod info;
pub mod withdrawn;
