//! Which commands migrate a database, and what a node does when another version has.
