//! Output for people. Data goes to standard output, and everything else to standard error.

mod changes;
mod fixes;
mod format;
mod holds;
mod progress;
mod streams;
mod style;

pub use self::changes::Printer;
pub use self::fixes::as_flags;
pub use self::format::{
    VALUE_CHARS, ago, count, counted, distinct_problems, duration, problem, size, summary, table, unquoted,
};
pub use self::holds::{finding, finding_lines, reason, warn_of_holds};
pub use self::progress::with_progress;
pub use self::streams::{Output, error, hint, print, print_json, print_table, say, warn, warn_of};
pub use self::style::{BOLD, Painter, has_colour};
