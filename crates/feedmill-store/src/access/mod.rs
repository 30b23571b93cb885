//! Who may use the API, and who did what.

mod audit;
mod tokens;

pub use self::audit::{AuditEntry, Audited};
pub use self::tokens::{Token, TokenHash};
