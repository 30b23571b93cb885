//! The part of an XML or JSON document that surrounds its records.

/// A longer envelope is dropped. The fields of a real channel take far less.
const MAX_BYTES: usize = 2 << 20;

/// A document without its records, from which a news feed's own title and other fields are read.
/// It is `None` if it is not wanted, or has grown too long.
#[derive(Clone, Default)]
pub struct Envelope(pub Option<Vec<u8>>);

impl Envelope {
    pub fn keep(&mut self, token: &[u8]) {
        self.0.take_if(|kept| kept.len() + token.len() > MAX_BYTES);
        if let Some(kept) = &mut self.0 {
            kept.extend_from_slice(token);
        }
    }
}
