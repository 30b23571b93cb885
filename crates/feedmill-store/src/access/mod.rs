//! Who may use the API, and who did what.

mod audit;
mod handle;
mod tokens;

pub use self::audit::{AuditEntry, Audited};
pub use self::handle::Access;
pub use self::tokens::{Token, TokenHash};
