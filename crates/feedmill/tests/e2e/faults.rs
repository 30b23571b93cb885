//! Faults at random moments.
