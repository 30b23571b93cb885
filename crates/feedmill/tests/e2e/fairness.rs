//! Slow hosts, huge bodies and backlogs do not starve other feeds.
