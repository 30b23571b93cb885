//! Predicting records never changes a result. In one chunk nothing is predicted, so that is the reading from scratch.

use encoding_rs::{SHIFT_JIS, UTF_8, WINDOWS_1253};
use fastrand::Rng;

use super::versions::{Record, edit, kinds, seen, write};
use super::*;

#[test]
fn any_edits_give_the_changes_problems_lines_and_errors_of_a_reading_from_scratch() {
    for (number, kind) in kinds().iter().enumerate() {
        let mut read = 0;
        for seed in 0..30 {
            let rng = &mut Rng::with_seed(seed);
            let gap = rng.usize(..kind.gaps.len());
            let mut records = Vec::from_iter((0..150).map(|key| Record { key, value: 0, form: 0, gap }));
            let encodings = [UTF_8, WINDOWS_1253, SHIFT_JIS];
            let mut encoding = encodings[rng.usize(..3)];
            let mut plain = Feed::new(kind.settings.clone());
            let mut predicting = Feed { pool: &POOLS[rng.usize(..2)], ..plain.clone() };
            let mut earlier = Vec::new();
            for version in 0..5 {
                if rng.u8(..8) == 0 {
                    encoding = encodings[rng.usize(..3)];
                }
                let label = (encoding != UTF_8).then(|| encoding.name());
                for feed in [&mut plain, &mut predicting] {
                    feed.settings.encoding = label.map(|label| serde_json::from_value(json!(label)).unwrap());
                }
                predicting.chunk_size = rng.usize(100..900);
                let body = write(&records, kind, encoding, rng);
                let case = format!("kind {number}, seed {seed}, version {version}");
                if version > 0 {
                    assert_eq!(
                        seen(predicting.diff(&earlier, &body)),
                        seen(plain.diff(&earlier, &body)),
                        "{case}"
                    );
                }
                let expected = seen(plain.try_scan(&body));
                assert_eq!(seen(predicting.try_scan(&body)), expected, "{case}");
                read += usize::from(expected.is_ok());
                edit(&mut records, kind, 10, rng);
                earlier = body;
            }
        }
        assert!((75..150).contains(&read), "kind {number}: {read} of 150 versions were read");
    }
}
