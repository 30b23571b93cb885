//! From a raw record in any format to its key and its canonical JSON.

pub mod chunk;
mod expansion;
mod items;
mod key;
pub mod name_check;
mod options;
mod output;
mod parser;
pub mod runs;
pub mod spacing;
mod variants;
mod write;

pub use self::parser::entry_of_record;
pub use expansion::Progress;
pub use key::MAX_KEY_BYTES;
pub use options::{ParseOptions, ROW_SEPARATOR, Syntax};
pub use output::{Output, Record};
pub use parser::Parser;
pub use variants::merge_rows;
