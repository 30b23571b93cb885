//! A guessed encoding passes from the old side to the new one.

use super::*;

const OLD: &[u8] = b"id,name\n0,Pi\xf1ata\n1,Mug\n";
const NEW: &[u8] = b"id,name\n0,Pi\xf1ata\n1,Mug\n99,\x8akoda key ring\n";

#[test]
fn a_new_record_changes_no_other_in_a_scan_or_a_diff() {
    let mut feed = Feed::new(json!({}));
    assert_eq!(feed.diff(OLD, NEW).unwrap().brief(), ["+99"]);
    feed.scan(OLD);
    assert_eq!(feed.scan(NEW).brief(), ["+99"]);
}
