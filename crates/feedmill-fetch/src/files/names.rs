//! The names of files and objects: how an error shows one, and how many a folder may list.

use feedmill_model::{Code, Error, clip};

use crate::source::byte_names::to_bytes;

/// The most that the names in one folder may take.
#[cfg(any(feature = "ftp", feature = "s3", feature = "sftp"))]
pub const MAX_LISTING_BYTES: usize = 16 << 20;

#[cfg(any(feature = "ftp", feature = "s3", feature = "sftp"))]
pub fn listing_too_large() -> Error {
    Error::new(Code::TooLarge, "the folder's list of names is too long")
        .hint("ask the publisher to delete old files")
}

pub fn readable(name: &str) -> String {
    String::from_utf8_lossy(&to_bytes(name)).into_owned()
}

pub fn was_rewritten(name: &str) -> Error {
    Error::new(Code::Truncated, format!("{} changed while it was downloaded", shown(name))).hint(
        "the next scan tries again; ask the publisher to upload under another name and then rename the file",
    )
}

/// Only a path's last step is shown, since the others may be a secret.
pub fn shown(path: &str) -> String {
    let url = feedmill_model::MaskedUrl::from(format!(
        "ftp://host/{}",
        clip(&readable(path.rsplit('/').next().unwrap_or(path)), 200)
    ));
    let masked = url.to_string();
    let name = percent_encoding::percent_decode_str(masked.trim_start_matches("ftp://host/"))
        .decode_utf8_lossy()
        .into_owned();
    if name.is_empty() { "the path".to_owned() } else { format!("{name:?}") }
}
