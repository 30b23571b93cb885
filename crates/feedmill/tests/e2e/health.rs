//! Work that waits without progress shows in the probes, the status and the metrics.

use std::process::Command;

use feedmill_testkit::{Redis, Server};
use serde_json::json;

use crate::app;
use crate::harness::{Ran, Site, eventually, feed_table, fetch_table, prices, sink_table};
use crate::web::Admin;

fn wait_for_probes(admin: &Admin, status: u16) {
    for probe in ["GET /healthz", "GET /readyz"] {
        eventually(probe, || admin.send(probe, &[], "").status == status);
    }
}

#[test]
fn delivery_stalls_only_while_messages_wait() {
    let (site, redis) = (Site::new(), Redis::start());
    site.write("a.csv", prices(2, "1"));
    let feed = feed_table("a", "a.csv", "every = '200ms'");
    site.config(format!("[scan]\nstall_timeout = '3s'\n{}timeout = '1s'\n{feed}", sink_table(&redis)));
    let admin = Admin::start(&site);
    app::expect(&redis, json!({"type": "changes"}));
    eventually("the outbox is empty", || admin.metric("feedmill_outbox_messages") == Some(0.0));

    redis.stop();
    let scans = || admin.metric(r#"feedmill_stage_seconds_count{stage="commit"}"#).unwrap();
    let before = scans();
    eventually("more than the timeout has passed", || scans() > before + 20.0);
    assert_eq!(admin.metric("feedmill_delivery_stalled"), Some(0.0));

    site.write("a.csv", prices(2, "2"));
    wait_for_probes(&admin, 503);
    assert_eq!(admin.metric("feedmill_delivery_stalled"), Some(1.0));
    assert_eq!(admin.get("/status")["outbox"]["stalled"], true);
    redis.restart();
    wait_for_probes(&admin, 200);
}

#[test]
fn a_database_that_cannot_be_written_is_reported_and_downloads_back_off() {
    let (site, server) = (Site::new(), Server::http());
    server.put("/f", prices(2, "1"));
    let feed = feed_table("a", &server.url("/f"), "every = '200ms'");
    site.config(format!(
        "database = 'state.db'\n[scan]\nlease = '2s'\nstall_timeout = '3s'\n{}{feed}",
        fetch_table(&server)
    ));
    // With SIGXFSZ ignored, a write past the file size limit fails as it does on a full disk.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"trap '' XFSZ; exec "$0" run -c feedmill.toml"#, env!("CARGO_BIN_EXE_feedmill")]);
    command.current_dir(site.path("")).env_clear().env("TMPDIR", site.path(""));
    let admin = Admin::start_as(&site, command);
    admin.wait_for("a", "/records", 2);
    let limit_files = |bytes: &str| {
        let (pid, limit) = (admin.daemon.pid().to_string(), format!("--fsize={bytes}:"));
        Ran::of(Command::new("prlimit").args(["--pid", &pid, &limit])).exits(0);
    };

    limit_files("16384");
    let before = server.requests().len();
    wait_for_probes(&admin, 503);
    for gauge in ["feedmill_database_up", "feedmill_scheduler_up"] {
        eventually(gauge, || admin.metric(gauge) == Some(0.0));
    }
    assert_eq!(admin.get("/status")["scans"]["failure"]["code"], "database");
    assert!(server.requests().len() <= before + 3);
    limit_files("unlimited");
    wait_for_probes(&admin, 200);
}
