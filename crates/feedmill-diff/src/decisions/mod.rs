//! What ends a hold: an approval, a rejection or time.

mod decide;
mod waited;

pub use self::decide::{Covered, approve, reject};
pub use self::waited::Waited;
