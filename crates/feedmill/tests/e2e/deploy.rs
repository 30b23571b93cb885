//! What is shipped in deploy/, held against the tools that will read it and against the binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::harness::{Ran, Site, eventually, prices};
use crate::web::Admin;

const BINARY: &str = env!("CARGO_BIN_EXE_feedmill");

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

/// Runs a shell line in the site's folder, where `$DEPLOY` is deploy/. It must succeed.
#[track_caller]
fn sh(site: &Site, line: &str) -> Ran {
    let mut command = Command::new("sh");
    let ran =
        Ran::of(command.args(["-c", line]).current_dir(site.path("")).env("DEPLOY", in_repository("deploy")));
    assert_eq!(ran.code, Some(0), "{line}\n{}{}", ran.stdout, ran.stderr);
    ran
}

/// Every word of `text` that starts with `prefix`.
fn words<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(move |word| word.starts_with(prefix))
}

#[test]
#[cfg(target_os = "linux")]
fn the_unit_is_valid_and_hardened() {
    let site = Site::new();
    site.write("feedmill.service", read("deploy/feedmill.service").replace("/usr/bin/feedmill", BINARY));
    assert_eq!(sh(&site, "systemd-analyze verify --man=no ./feedmill.service").stderr, "");
    // The threshold is ten times the score.
    sh(&site, "systemd-analyze security --offline=true --threshold=20 ./feedmill.service");
}

#[test]
fn the_commented_config_is_right_with_every_line_switched_on() {
    let (site, config) = (Site::new(), read("deploy/feedmill.toml"));
    let switched_on = config
        .lines()
        .map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    for (config, feeds) in
        [(config.clone(), "0 feeds"), (switched_on.collect::<Vec<_>>().join("\n"), "1 feed")]
    {
        site.config(config);
        assert!(Ran::of(site.command(&["check"]).env("ADMIN_TOKEN", "a")).exits(0).stderr.contains(feeds));
    }
}

#[test]
fn the_manifests_set_only_variables_that_exist() {
    let reference = read("docs/reference.md");
    // Each key of a table has the variable `FEEDMILL_TABLE_KEY`.
    let mut of_keys = Vec::new();
    for section in reference.split("\n### `[").skip(1) {
        let (table, rows) = section.split_once(']').unwrap();
        let keys = rows.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
        of_keys.extend(keys.map(|key| format!("FEEDMILL_{table}_{key}").to_uppercase()));
    }
    for file in
        ["feedmill.service", "Dockerfile", "compose.yml", "kubernetes/sidecar.yml", "kubernetes/replicas.yml"]
    {
        let text = read(&format!("deploy/{file}"));
        let variables: Vec<_> = words(&text, "FEEDMILL_").collect();
        let is_known = |variable: &&str| {
            of_keys.iter().any(|known| known == variable) || reference.contains(&format!("`{variable}`"))
        };
        assert!(!variables.is_empty() && variables.iter().all(is_known), "{file}: {variables:?}");
    }
}

#[test]
fn no_manifest_updates_by_rolling_and_the_sidecar_has_no_probe() {
    let [sidecar, replicas] =
        ["sidecar", "replicas"].map(|name| read(&format!("deploy/kubernetes/{name}.yml")));
    // A new pod cannot migrate while an old one runs, so a rolling update would never end.
    assert!([&sidecar, &replicas].iter().all(|text| text.contains("\n  strategy: { type: Recreate }\n")));
    assert!(!sidecar.contains("Probe:"));
}

#[test]
fn alerts_and_docs_name_the_metrics_that_are_served() {
    let site = Site::new();
    let metrics = Admin::start(&site).metrics();
    let (rules, docs) = (read("deploy/alerts.yml"), read("docs/operations.md"));
    for name in words(&rules, "feedmill_") {
        assert!(words(&metrics, name).any(|served| served == name), "{name} is not served");
    }
    let served = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let alerts = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    for name in served.chain(alerts) {
        assert!(docs.contains(name), "docs/operations.md lacks {name}");
    }
}

#[test]
fn promtool_accepts_the_rules_and_two_nodes_raise_one_alert() {
    let site = Site::new();
    sh(&site, r#"promtool check rules "$DEPLOY/alerts.yml""#);
    let series = |node| json!({ "series": format!("feedmill_outbox_age_seconds{{job='f',instance='{node}'}}"), "values": "0+60x20" });
    let alert = json!({
        "exp_labels": { "job": "f", "severity": "critical" },
        "exp_annotations": { "summary": "Changes have waited 12m 0s for Redis or for the app's workers" },
    });
    let at = |time, alerts| json!({ "eval_time": time, "alertname": "FeedmillDeliveryStuck", "exp_alerts": alerts });
    let test = json!({
        "interval": "1m",
        "input_series": [series("a"), series("b")],
        "alert_rule_test": [at("8m", json!([])), at("12m", json!([alert]))],
    });
    site.write(
        "test.yml",
        json!({ "rule_files": [in_repository("deploy/alerts.yml")], "tests": [test] }).to_string(),
    );
    sh(&site, "promtool test rules test.yml");
}

#[test]
#[cfg(target_os = "linux")]
fn the_packages_hold_the_same_files_and_a_binary_that_scans() {
    let site = Site::new();
    site.write("a.csv", prices(3, "1"));
    sh(&site, &format!(r#"strip -o stripped '{BINARY}' && "$DEPLOY/../scripts/package" stripped out"#));
    sh(&site, "mkdir tar && tar -xzf out/*.tar.gz --strip-components=1 -C tar && dpkg-deb -x out/*.deb deb");
    sh(&site, "diff -r tar deb && bash -n deb/usr/share/bash-completion/completions/feedmill");
    sh(&site, "test -s deb/etc/feedmill/feedmill.toml -a -s deb/usr/lib/systemd/system/feedmill.service");
    assert!(sh(&site, "zcat deb/usr/share/man/man1/feedmill-scan.1.gz").stdout.contains(r"\-\-dry\-run"));
    assert_eq!(sh(&site, "env -i deb/usr/bin/feedmill scan a.csv --db a.db").lines().len(), 3);
}

#[test]
fn the_demo_has_a_failing_feed_each_kind_of_hold_a_stock_file_and_a_paged_shop() {
    let site = Site::new();
    let mut command = Command::new(in_repository("scripts/demo"));
    command.args(["--binary", BINARY, "--listen", "127.0.0.1:0"]).env("TMPDIR", site.path(""));
    let mut demo = Admin::start_without_token(&site, command);
    demo.token = demo.daemon.log().split_once("/#token=").unwrap().1.lines().next().unwrap().to_owned();
    eventually("one feed fails, and two feeds and one record are held", || {
        let totals = &demo.get("/status")["totals"];
        totals["feeds"] == 13 && totals["failing"] == 1 && totals["held"] == 2 && totals["held_records"] == 1
    });
    assert!(demo.get("/feeds/ember-lighting")["hold"].is_object());
    assert!(demo.get("/feeds/heath-ceramics")["scan_hold"].is_object());
    assert_eq!(demo.get("/feeds/grove-garden")["supplements"][0], "grove-garden-stock");
    assert!(demo.get("/feeds/iris-prints")["records"].as_u64() > Some(1000), "every page must be read");
    demo.daemon.stop();
}
