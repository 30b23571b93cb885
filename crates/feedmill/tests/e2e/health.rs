//! An outage shows in the readiness probe, the status and the metrics. Only what is stuck fails the liveness probe.

use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};

use feedmill_testkit::{Proxy, Redis, Server};
use serde_json::json;

use crate::app;
use crate::harness::{POSTGRES, Ran, Site, eventually, feed_table, fetch_table, prices, sink_table};
use crate::web::Admin;

fn probe(admin: &Admin, path: &str) -> u16 {
    admin.send(&format!("GET {path}"), &[], "").status
}

/// Waits until `is_so`, and meanwhile the daemon must not ask to be restarted.
#[track_caller]
fn stays_live_until(admin: &Admin, what: &str, mut is_so: impl FnMut() -> bool) {
    eventually(what, || {
        let has_happened = is_so();
        assert_eq!(probe(admin, "/healthz"), 200, "{what}");
        has_happened
    });
}

#[track_caller]
fn wait_for_readiness(admin: &Admin, status: u16) {
    stays_live_until(admin, "the readiness probe agrees", || probe(admin, "/readyz") == status);
}

/// Starts a daemon under a watchdog. Returns it with a function that waits for a ping sent after its call.
fn start_watched(site: &Site) -> (Admin, impl Fn() + use<>) {
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_nonblocking(true).unwrap();
    // Through a shell, since only that knows the daemon's process id beforehand.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"WATCHDOG_PID=$$ exec "$0" run -c feedmill.toml"#, env!("CARGO_BIN_EXE_feedmill")]);
    command.current_dir(site.path("")).env_clear();
    command.env("NOTIFY_SOCKET", site.path("notify")).env("WATCHDOG_USEC", "1500000");
    let pings = Arc::new(AtomicUsize::new(0));
    let counted = Arc::downgrade(&pings);
    // The socket holds few notices, and the daemon would block on a full one.
    thread::spawn(move || {
        while let Some(pings) = counted.upgrade() {
            let mut notice = [0; 64];
            match socket.recv(&mut notice) {
                Ok(_) => drop(pings.fetch_add(usize::from(notice.starts_with(b"WATCHDOG=1")), Relaxed)),
                Err(_) => thread::sleep(Duration::from_millis(20)),
            }
        }
    });
    let wait_for_ping = move || {
        let before = pings.load(Relaxed);
        eventually("the watchdog is fed", || pings.load(Relaxed) > before + 1);
    };
    (Admin::start_as(site, command), wait_for_ping)
}

#[test]
fn delivery_stalls_only_while_messages_wait() {
    let (site, redis) = (Site::new(), Redis::start());
    site.write("a.csv", prices(2, "1"));
    let feed = feed_table("a", "a.csv", "every = '200ms'");
    site.config(format!("[scan]\nstall_timeout = '3s'\n{}timeout = '1s'\n{feed}", sink_table(&redis)));
    let (admin, wait_for_ping) = start_watched(&site);
    app::expect(&redis, json!({"type": "changes"}));
    eventually("the outbox is empty", || admin.metric("feedmill_outbox_messages") == Some(0.0));

    redis.stop();
    let scans = || admin.metric(r#"feedmill_stage_seconds_count{stage="download"}"#).unwrap();
    let before = scans();
    eventually("more than the timeout has passed", || scans() > before + 20.0);
    assert_eq!(admin.metric("feedmill_delivery_stalled"), Some(0.0));

    site.write("a.csv", prices(2, "2"));
    stays_live_until(&admin, "delivery stalls", || admin.metric("feedmill_delivery_stalled") == Some(1.0));
    assert_eq!(probe(&admin, "/readyz"), 503);
    wait_for_ping();
    assert_eq!(admin.get("/status")["outbox"]["stalled"], true);
    redis.restart();
    wait_for_readiness(&admin, 200);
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
    wait_for_readiness(&admin, 503);
    for gauge in ["feedmill_database_up", "feedmill_scheduler_up"] {
        stays_live_until(&admin, gauge, || admin.metric(gauge) == Some(0.0));
    }
    assert_eq!(admin.get("/status")["scans"]["failure"]["code"], "database");
    assert!(server.requests().len() <= before + 3);
    limit_files("unlimited");
    wait_for_readiness(&admin, 200);
}

#[test]
fn a_frozen_redis_makes_every_node_unready_and_restarts_none() {
    let (site, redis) = (Site::new(), Redis::start());
    // One wait for Redis is longer than a stall.
    let sink = sink_table(&redis);
    site.config(format!("database = 'state.db'\n[scan]\nstall_timeout = '3s'\n{sink}timeout = '5s'"));
    let nodes = [Admin::start(&site), Admin::start(&site)];
    nodes.iter().for_each(|node| wait_for_readiness(node, 200));
    redis.pause();
    for node in &nodes {
        stays_live_until(node, "Redis is missed", || node.metric("feedmill_delivery_up") == Some(0.0));
        assert_eq!(probe(node, "/readyz"), 503);
    }
    redis.resume();
    nodes.iter().for_each(|node| wait_for_readiness(node, 200));
}

#[test]
fn a_frozen_postgres_makes_a_node_unready_and_does_not_restart_it() {
    let (site, proxy) = (Site::new(), Proxy::to(POSTGRES.port()));
    let database = proxy.url_for(&POSTGRES.create_database());
    site.config(format!("database = '{database}'\n[scan]\nlease = '4s'\nstall_timeout = '3s'"));
    let (admin, wait_for_ping) = start_watched(&site);
    proxy.freeze_all();
    stays_live_until(&admin, "scanning stalls", || admin.metric("feedmill_scheduler_up") == Some(0.0));
    assert_eq!(probe(&admin, "/readyz"), 503);
    wait_for_ping();
    proxy.serve_new();
    wait_for_readiness(&admin, 200);
}

#[test]
fn a_relay_that_is_stuck_fails_the_liveness_probe() {
    let site = Site::new();
    site.write("a.csv", prices(5000, "1"));
    site.config(format!(
        "[scan]\nstall_timeout = '2s'\n[sink]\ntimeout = '1s'\n{}",
        feed_table("a", "a.csv", "")
    ));
    // The daemon prints into a pipe that nobody reads yet.
    let (mut output, unread) = io::pipe().unwrap();
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"exec "$0" run -c feedmill.toml >&0"#, env!("CARGO_BIN_EXE_feedmill")]);
    command.current_dir(site.path("")).env_clear().env("HOME", site.path("")).stdin(unread);
    let admin = Admin::start_as(&site, command);
    eventually("the relay is stuck", || admin.send("GET /healthz", &[], "").body == "the relay is stuck\n");
    assert_eq!(probe(&admin, "/healthz"), 503);
    thread::spawn(move || io::copy(&mut output, &mut io::sink()));
    eventually("it is live again", || probe(&admin, "/healthz") == 200);
}
