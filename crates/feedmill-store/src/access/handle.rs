//! The handle for tokens and the audit log.

use crate::store::Store;

/// Reads the tokens and the audit log.
#[derive(Clone, Copy)]
pub struct Access<'a>(pub(super) &'a Store);

impl Store {
    /// The tokens and the audit log.
    pub fn access(&self) -> Access<'_> {
        Access(self)
    }
}
