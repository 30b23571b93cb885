//! The part of an XML or JSON document that surrounds its records.

/// The rest of a longer envelope is dropped. The fields of a real channel take far less.
const MAX_BYTES: usize = 2 << 20;

/// The name that marks where the records were taken out.
pub const PLACEHOLDER: &str = "_records";

/// A document without its records. It holds a news feed's own fields, links to further pages, and any lists that
/// are not read. The default keeps nothing.
#[derive(Clone, Default)]
pub struct Envelope {
    pub text: Vec<u8>,
    /// Whether tokens are still kept.
    pub is_open: bool,
}

impl Envelope {
    pub fn keep(&mut self, token: &[u8]) {
        self.is_open &= self.text.len() + token.len() <= MAX_BYTES;
        if self.is_open {
            self.text.extend_from_slice(token);
        }
    }
}
