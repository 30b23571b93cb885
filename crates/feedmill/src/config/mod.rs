//! The configuration. A flag overrides a variable, which overrides the config file.

mod file;
mod keys;
mod load;
mod raw;
mod tables;
mod templates;
mod text;

pub use self::load::{Config, Sources};
#[cfg(test)]
pub use self::tables::tables;
pub use self::tables::{AdminConfig, LogConfig, LogFormat, TraceConfig};
pub use self::text::setting_from_text;
