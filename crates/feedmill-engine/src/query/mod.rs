//! Reads what is stored, in the same form for the command line and the API. Nothing here changes anything.

mod changes;
mod export;
mod problems;
mod view;

pub use self::changes::{ChangesPage, Cursor, RetainedChange, retained_changes};
pub use self::export::export;
pub use self::problems::{ProblemReport, problems};
pub use self::view::{FeedView, LATE_AFTER, ScanHoldView, SettingsView};
