//! Finds an encoding by its name.

use encoding_rs::Encoding;

/// Looks up an encoding by its WHATWG label, or by the spelling that Python or Windows uses for it.
pub fn encoding_named(label: &str) -> Option<&'static Encoding> {
    if let known @ Some(_) = Encoding::for_label_no_replacement(label.as_bytes()) {
        return known;
    }
    let label = Some(label.trim()).filter(|label| !label.is_empty())?.to_ascii_lowercase();
    let spellings = [
        label.clone(),
        label.replace('_', "-").replace("-sig", ""),
        label.replace(['-', '_', ' '], "").replace("windows", "cp").replace("win", "cp"),
    ];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
}
