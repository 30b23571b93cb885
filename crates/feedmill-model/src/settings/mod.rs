//! A feed's settings: their table and types, what a feed inherits, and the secrets among them.

pub mod credentials;
pub mod default_guards;
pub mod defaults;
pub mod file_pattern;
pub mod guards;
pub mod patch;
pub mod secrets;
pub mod source_types;
pub mod table;
pub mod types;
