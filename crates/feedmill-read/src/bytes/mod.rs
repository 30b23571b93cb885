//! From a body as it was downloaded to UTF-8 text.

mod ahead;
mod body;
mod buffer;
mod charset;
mod text;
mod unpack;
mod unzip;

pub use body::Body;
pub use buffer::Buffer;
pub use text::{Text, decode_text};
