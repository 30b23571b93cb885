//! What each body of a feed shows about whether anything is missing from it.

use std::sync::Arc;

use feedmill_model::Error;

use super::page_signs::MorePages;

/// The evidence in one file, page or sheet. The comparison decides what follows from it.
pub struct Extent {
    /// Its name, if the feed has several parts.
    pub name: Option<Arc<str>>,
    /// How many records it has, before any are expanded or dropped.
    pub records: u64,
    /// How its text ends.
    pub end: TextEnd,
    /// Whether nothing proves that it ends where its publisher meant it to.
    pub may_be_cut: bool,
    /// Present if it says that it is one page of several, and no walk has acted on that.
    pub more: Option<MorePages>,
    /// The failure that it reports in place of records.
    pub error: Option<Error>,
}

/// How a text ends.
#[derive(Clone, Copy, PartialEq)]
pub enum TextEnd {
    /// With a closing tag, a bracket or a trailer row, so that a cut would have been seen.
    Closed,
    /// After a line end.
    AfterLine,
    /// Within a line.
    InLine,
}
