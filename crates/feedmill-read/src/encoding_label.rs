//! Finds an encoding by its name.

use encoding_rs::Encoding;

/// Knows the spellings of Python and Windows as well as those of the web.
pub fn encoding_named(label: &str) -> Option<&'static Encoding> {
    let label = label.trim().to_ascii_lowercase();
    let spellings = [
        label.clone(),
        label.replace('_', "-").replace("-sig", ""),
        label.replace(['-', '_', ' '], "").replace("windows", "cp").replace("win", "cp"),
    ];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
}
