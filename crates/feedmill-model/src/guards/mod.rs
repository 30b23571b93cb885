//! The guards that a feed has, and what they hold.

mod guard;
mod hold;

pub use self::guard::{Guard, GuardKind, Guards, HoldScope};
pub use self::hold::{ClearCause, GuardFinding, GuardSample, HeldFinding, Hold, ScanHold, Verdict};
