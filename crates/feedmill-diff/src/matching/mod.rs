//! Matches and counts a feed's records, by the same rules for a scan as for two files.

pub mod counter;
pub mod matcher;
pub mod parsed_record;
pub mod problem_list;
pub mod recogniser;
