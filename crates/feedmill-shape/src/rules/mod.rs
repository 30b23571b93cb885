//! Compiles a feed's rules, and evaluates each of them.

pub mod condition;
pub mod deferred;
pub mod expand;
pub mod origin;
pub mod pattern;
pub mod rule;
pub mod shape;
pub mod syntax;
pub mod used_name;
