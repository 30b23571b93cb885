//! The problems of a feed as a whole, such as a list or a page that is not read.

pub mod envelope_checks;
pub mod extent;
pub mod page_signs;
pub mod unread_lists;
