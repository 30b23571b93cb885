//! Keeps the bytes of a file's name that is not UTF-8.

/// A byte of a name that is not UTF-8 is kept as the private character this far above it.
const BYTE_CHARACTERS: u32 = 0x10_FE00;

/// A name as text from which [`to_bytes`] restores every byte, whatever its encoding.
pub fn from_bytes(name: &[u8]) -> String {
    let kept = |byte: &u8| char::from_u32(BYTE_CHARACTERS + u32::from(*byte));
    name.utf8_chunks().flat_map(|it| it.valid().chars().chain(it.invalid().iter().filter_map(kept))).collect()
}

pub fn to_bytes(name: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(name.len());
    for character in name.chars() {
        match u8::try_from(u32::from(character).wrapping_sub(BYTE_CHARACTERS)) {
            // No ASCII is kept in this way, so no line end can hide in a name.
            Ok(byte @ 0x80..) => bytes.push(byte),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}
