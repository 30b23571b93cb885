//! From a body as it was downloaded to UTF-8 text.

mod body;
mod buffer;
mod charset;
pub mod choices;
pub mod coding;
mod gauge;
mod inflate;
mod layer;
mod likely_size;
mod read_ahead;
mod stream;
mod text;
mod unpack;
mod unzip;
mod zip_files;
mod zstd_frames;

pub use body::Body;
pub use buffer::Buffer;
pub use charset::Choice;
pub use coding::Coding;
pub use likely_size::likely_text_bytes;
pub use stream::decode_error;
pub use text::{Text, TextReader, decode_text};
pub use unzip::{Workbook, unreadable};
pub use zip_files::unzip_files;
