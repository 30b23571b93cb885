//! A parsed record: its tree, the names and paths of its fields, and what can be wrong with it.

pub mod field;
pub mod names;
pub mod problem;
pub mod tree;
