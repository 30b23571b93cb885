//! Running a comparison off the async threads, once there is a core and memory for it.

mod admission;
mod job;
mod local_file;

pub use self::admission::{Admission, CpuPermit, Need, Place, ResultPermit, download_memory};
pub use self::job::{CompareJob, only_part};
pub use self::local_file::LocalFile;
