//! Commands that repeat, or that arrive during a scan.
