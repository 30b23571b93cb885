//! A build without the feature `otlp` says so when it is asked for traces.

use crate::harness::{Ran, Site, prices};

#[test]
fn an_endpoint_in_the_config_is_refused() {
    let site = Site::new();
    site.config("[trace]\nendpoint = 'http://127.0.0.1:4318'");
    let check = site.run(&["check"]).fails("bad_config");
    assert!(check.stderr.contains("feature `otlp`"), "{check:?}");
}

#[test]
fn an_endpoint_in_a_standard_variable_gives_a_warning() {
    let site = Site::new();
    site.write("a.csv", prices(3, "1"));
    let mut scan = site.command(&["scan", "a.csv", "--id", "shop"]);
    let scan = Ran::of(scan.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318")).exits(0);
    assert!(scan.stderr.contains("feature `otlp`"), "{scan:?}");
}
