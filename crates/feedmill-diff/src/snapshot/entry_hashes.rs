//! The order in which the hashes of a news entry are stored, in the log and in the list of held changes.

use feedmill_read::EntryHashes;

#[inline]
pub fn to_stored(
    EntryHashes { id, enclosure, title, link, text, published, media }: EntryHashes,
) -> [u64; 7] {
    [id, enclosure, title, link, text, published.cast_unsigned(), media]
}

#[inline]
pub fn from_stored([id, enclosure, title, link, text, published, media]: [u64; 7]) -> EntryHashes {
    EntryHashes { id, enclosure, title, link, text, published: published.cast_signed(), media }
}
