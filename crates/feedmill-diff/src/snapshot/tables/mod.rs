//! Find a record's slot by its key or by its raw hash.

pub mod keys;
pub mod raw_table;
pub mod slot_table;
