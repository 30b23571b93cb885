//! From a body as it was downloaded to UTF-8 text.

mod ahead;
mod buffer;
mod charset;
mod source;
mod spool;
mod text;
mod unpack;
mod unzip;

pub use buffer::Buffer;
pub use source::{Body, Data, Source};
pub use spool::Spool;
pub use text::Text;
