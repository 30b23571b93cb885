//! Reads what is stored, in the same form for the command line and the API. Nothing here changes anything.

mod changes;
mod export;
mod field_changes;
mod held;
mod origins;
mod past;
mod problems;
mod record_history;
mod view;

pub use self::changes::{ChangesPage, Cursor, RetainedChange, retained_changes};
pub use self::export::{RecordFilter, export};
pub use self::field_changes::{IfNotKept, field_changes};
pub use self::held::held;
pub use self::origins::origins;
pub use self::problems::{ProblemReport, problems};
pub use self::record_history::record_history;
pub use self::view::{FeedView, LATE_AFTER, ScanHoldView, SettingsView, SubscriptionView};
