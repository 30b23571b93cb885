//! What the app sends and receives: commands and who may give them, and messages and where they go.

pub mod access;
pub mod command;
pub mod message;
pub mod route;
