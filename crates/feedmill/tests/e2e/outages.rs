//! The daemon recovers from a frozen, restarted or replaced server without a restart of its own.
