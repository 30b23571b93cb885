//! What the detectors of XML and JSON say about the lists in a document.

use feedmill_model::Paths;

/// The path at which a document's records seem to be.
pub struct Guess {
    pub path: Paths,
    pub why: &'static str,
    /// True if seeing more of the document could not change the path.
    pub is_sure: bool,
}

/// A list of objects or elements outside the records.
pub struct OtherList {
    /// What `record` would be set to in order to read it.
    pub path: String,
    pub count: usize,
    pub fields: Vec<String>,
}
