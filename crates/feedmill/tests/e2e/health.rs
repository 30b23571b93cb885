//! The probes, the watchdog and the metrics say when work makes no progress.
