//! Tests of the real binary, against real servers.

mod app;
mod harness;
