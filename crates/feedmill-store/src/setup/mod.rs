//! Opening, migrating and copying a whole database.

mod copy;
mod open;
mod rewrite;
mod upgrade;
