//! Holds data in memory while it is small, and in a temporary file once it grows.
//!
//! A [`SpoolDir`] is the folder for those files, and keeps a reserve of its disk free. A [`Spool`] is scratch
//! space for blocking code. A [`Part`] is a downloaded body, which is what the fetcher hands to the reader.
//!
//! ```
//! use feedmill_spool::{Spool, SpoolDir};
//!
//! let mut spool = Spool::new(&SpoolDir::default());
//! spool.append(b"first")?;
//! let offset = spool.append(b"second")?;
//! let mut second = [0; 6];
//! spool.read_exact_at(&mut second, offset)?;
//! assert_eq!(&second, b"second");
//! # Ok::<(), feedmill_model::Error>(())
//! ```

mod allowance;
mod bundle;
mod dir;
mod part;
mod spool;
mod window;

pub use allowance::{Allowance, MemoryPool};
pub use bundle::{BundleWriter, Member, members};
pub use dir::{Reservation, SpoolDir};
pub use part::{Bundle, Data, DataReader, Ending, Paging, Part, WalkCounts};
pub use spool::Spool;
pub use window::ReadWindow;
