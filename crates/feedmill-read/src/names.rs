//! Compares and splits the names of fields and elements.

/// Whether two names are equal apart from their letter case.
pub fn eq_ignore_case(a: &str, b: &str) -> bool {
    match a.is_ascii() || b.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase)),
    }
}

/// Splits an XML name into its namespace prefix, which may be empty, and its local part.
pub fn split_prefix(name: &str) -> (&str, &str) {
    name.bytes().position(|byte| byte == b':').map_or(("", name), |at| (&name[..at], &name[at + 1..]))
}
