//! Held changes. A guard keeps a change back, it is stored beside the snapshot, and a decision applies to just that.
//!
//! Every change of a scan passes the [`Gate`], which sends it or adds it to the next list of held changes. A scan
//! writes that list anew, so a change stays in it only while the feed still makes it, or says nothing about its key.

mod earlier;
mod expected;
mod former_values;
mod gate;
mod list;
mod release;
mod totals;

pub use self::expected::{Doubts, Expected};
pub use self::former_values::FormerValues;
pub use self::gate::{Gate, Objection, REMOVAL_GUARD, cause_of_key, content_of};
pub use self::list::{HeldChange, ListReader, ListWriter};
pub use self::release::Releaser;
pub use self::totals::report_holds;
