//! How snapshots are stored.

use feedmill_model::Code;
use feedmill_testkit::{Catalogue, Layout};

use super::*;

#[test]
fn a_snapshot_stays_whole_and_small_over_many_scans() {
    for (products, scans) in [(3, 100), (300, 200)] {
        let (mut catalogue, mut feed) = (Catalogue::new(products, 1), Feed::new(json!({})));
        feed.scan(catalogue.bytes(Layout::Csv));
        let most = feed.stored_bytes() * 2 + 4096;
        for _ in 0..scans {
            let truth = catalogue.change(1, 1 + products / 30, 1).changes(Layout::Csv);
            let changes = feed.scan(catalogue.bytes(Layout::Csv)).changes;
            assert!(
                changes.len() == truth.len()
                    && changes.iter().all(|change| truth[change["key"].as_str().unwrap()] == *change)
            );
            assert!(feed.stored_bytes() < most, "{} of {most}", feed.stored_bytes());
        }
        assert_eq!(feed.export(Only::All), catalogue.records(Layout::Csv));
        feed.set(json!({"max_removed": "100%"}));
        feed.scan("id\n");
        assert_eq!(feed.store.blocks.len(), 0);
    }
}

#[test]
fn damage_to_any_stored_byte_is_noticed() {
    let mut feed = Feed::new(json!({}));
    feed.scan(prices(0..3, 1));
    let noticed = |mut damaged: Feed| {
        let code = damaged.try_scan(prices(0..3, 2)).unwrap_err().code;
        assert!(matches!(code, Code::CorruptState | Code::DatabaseNewer), "{code}");
    };
    for (id, block) in &feed.store.blocks {
        for at in 0..block.len() {
            let mut damaged = feed.clone();
            damaged.store.blocks.get_mut(id).unwrap()[at] ^= 1;
            noticed(damaged);
        }
        let mut damaged = feed.clone();
        damaged.store.blocks.remove(id);
        noticed(damaged);
    }
    for at in 0..feed.head.as_ref().unwrap().len() {
        let mut damaged = feed.clone();
        damaged.head.as_mut().unwrap()[at] ^= 1;
        noticed(damaged);
    }
}

#[test]
fn a_newer_format_is_refused_clearly() {
    let mut feed = Feed::new(json!({}));
    feed.scan(prices(0..3, 1));
    feed.head.as_mut().unwrap()[0] += 1;
    assert_eq!(feed.try_scan(prices(0..3, 1)).unwrap_err().code, Code::DatabaseNewer);
}

#[test]
fn a_page_keeps_its_records_when_they_change() {
    let mut feed = Feed::new(json!({}));
    feed.scan(prices(0..40_000, 1));
    feed.scan(prices(1..30_001, 1) + "30001,2\n" + &prices(30_002..40_000, 1)["id,price\n".len()..]);
    let mut page = |only, positions| {
        let mut lines = Vec::new();
        feedmill_diff::export_page(feed.head.as_ref().unwrap(), only, positions, &mut feed.store, &mut lines)
            .unwrap();
        parsed(&lines)
            .iter()
            .map(|line| format!("{}={}", line["key"], line["record"]["price"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(page(Only::All, 29_999..30_002), ["30000=1", "30001=2", "30002=1"]);
    assert_eq!(page(Only::Key("30001".into()), 0..2), ["30001=2"]);
    assert_eq!(page(Only::Key("0".into()), 0..2), [""; 0]);
}
