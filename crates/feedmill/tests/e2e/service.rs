//! Running as a service: systemd's notices, reloading, and the log.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use feedmill_testkit::{Postgres, Reply, Server};
use serde_json::Value;

use crate::harness::{Daemon, Site, eventually, feed_table, fetch_table, prices, wait_for};
use crate::web::Admin;

/// systemd's end of the notify socket.
struct Notices(UnixDatagram);

impl Notices {
    fn start(site: &Site, watchdog: Duration) -> (Notices, Daemon) {
        let socket = UnixDatagram::bind(site.path("notify")).unwrap();
        // Through a shell, since only that knows the daemon's process id beforehand.
        let mut command = std::process::Command::new("/bin/sh");
        command.args([
            "-c",
            r#"WATCHDOG_PID=$$ exec "$0" run -c feedmill.toml"#,
            env!("CARGO_BIN_EXE_feedmill"),
        ]);
        command.current_dir(site.path("")).env_clear().env("STATE_DIRECTORY", site.path("state"));
        command
            .env("NOTIFY_SOCKET", site.path("notify"))
            .env("WATCHDOG_USEC", watchdog.as_micros().to_string());
        (Notices(socket), site.spawn(command))
    }

    fn next_within(&self, time: Duration) -> Option<String> {
        let mut notice = [0; 512];
        self.0.set_read_timeout(Some(time)).unwrap();
        let length = self.0.recv(&mut notice).ok()?;
        Some(String::from_utf8_lossy(&notice[..length]).trim_end().to_owned())
    }

    /// Returns how many notices had come.
    fn discard_waiting(&self) -> usize {
        self.0.set_nonblocking(true).unwrap();
        let count = std::iter::from_fn(|| self.0.recv(&mut [0; 512]).ok()).count();
        self.0.set_nonblocking(false).unwrap();
        count
    }

    /// The next notice that is, or is not, for the watchdog.
    fn next(&self, is_watchdog: bool) -> String {
        wait_for("a notice comes", || {
            self.next_within(Duration::from_secs(1)).filter(|notice| (notice == "WATCHDOG=1") == is_watchdog)
        })
    }
}

#[test]
fn systemd_hears_ready_watchdog_reloading_and_stopping() {
    let site = Site::new();
    site.config("");
    let (notices, mut daemon) = Notices::start(&site, Duration::from_secs(1));
    assert_eq!(notices.next(false), "READY=1");
    assert!(site.path("state/feedmill.db").exists());
    for config in ["", "not toml"] {
        notices.next(true);
        site.config(config);
        daemon.signal("HUP");
        assert!(notices.next(false).starts_with("RELOADING=1\nMONOTONIC_USEC="));
        assert_eq!(notices.next(false), "READY=1");
    }
    daemon.signal("TERM");
    assert_eq!(notices.next(false), "STOPPING=1");
    assert_eq!(daemon.exit_code(), Some(0));
}

#[test]
fn the_watchdog_goes_unfed_while_the_scheduler_is_stuck() {
    let site = Site::new();
    let postgres = Postgres::start();
    let database = postgres.create_database();
    site.config(format!("database = '{database}'"));
    let (notices, daemon) = Notices::start(&site, Duration::from_secs(1));
    notices.next(true);
    // The lock is held until `unlock` has a row. The loop is bounded so that a failing test still ends.
    postgres.sql(&database, "CREATE TABLE public.unlock ()");
    let hold_lock = "DO $$ BEGIN LOCK feedmill.feeds; FOR attempt IN 1..9000 LOOP
                       EXIT WHEN EXISTS (SELECT FROM public.unlock); PERFORM pg_sleep(0.02);
                     END LOOP; END $$";
    let waiters = "SELECT COUNT(*) FROM pg_locks WHERE relation = 'feedmill.feeds'::regclass AND NOT granted
                   AND mode <> 'AccessExclusiveLock'";
    std::thread::scope(|scope| {
        scope.spawn(|| postgres.sql(&database, hold_lock));
        eventually("the daemon waits for the lock", || postgres.sql(&database, waiters) != "0");
        let refusals = || daemon.log().matches("watchdog goes unfed: the scheduler is stuck").count();
        eventually("the notices stop", || {
            notices.discard_waiting();
            // The daemon decides three times in the watchdog's period, so four refusals span all of one.
            let before = refusals();
            eventually("a period passes", || refusals() >= before + 4);
            notices.discard_waiting() == 0
        });
        postgres.sql(&database, "INSERT INTO public.unlock DEFAULT VALUES");
    });
    notices.next(true);
}

#[test]
fn a_reload_keeps_running_scans_and_warm_state_and_a_bad_one_changes_nothing() {
    let site = Site::new();
    let server = Server::http();
    server.put("/warm.csv", prices(2, "1"));
    let slow = TcpListener::bind("127.0.0.1:0").unwrap();
    site.write("file.csv", prices(4, "1"));
    let warm = fetch_table(&server) + &feed_table("warm", &server.url("/warm.csv"), "");
    site.config(warm.clone() + &feed_table("dropped", "file.csv", ""));
    let admin = Admin::start(&site);
    admin.wait_for("warm", "/records", 2);
    admin.wait_for("dropped", "/records", 4);
    admin
        .call("PUT", "/feeds/slow", &format!(r#"{{"url":"http://{}"}}"#, slow.local_addr().unwrap()))
        .is(200);
    let (mut download, _) = slow.accept().unwrap();

    site.config(warm.clone() + &feed_table("added", "file.csv", "evry = '1h'"));
    admin.daemon.signal("HUP");
    admin.daemon.wait_for_log("the old config stays: unknown setting `evry`");
    assert_eq!(admin.metric("feedmill_config_ok"), Some(0.0));
    assert_eq!(admin.get("/status")["reload_failure"]["code"], "bad_setting");
    assert_eq!(admin.get("/feeds/dropped")["every"], "1h");
    admin.call("GET", "/feeds/added", "").fails(404, "unknown_feed");

    site.config(warm + &feed_table("added", "file.csv", "") + "[scan]\nthreads = 1");
    admin.daemon.signal("HUP");
    admin.daemon.wait_for_log("the change to [scan] takes effect at the next start");
    admin.wait_for("added", "/records", 4);
    assert_eq!(admin.metric("feedmill_config_ok"), Some(1.0));
    assert_eq!((&admin.get("/feeds/dropped")["every"], site.export("dropped").len()), (&"never".into(), 4));

    write!(download, "HTTP/1.1 200 OK\r\nContent-Length: 21\r\n\r\n{}", prices(3, "1")).unwrap();
    admin.wait_for("slow", "/records", 3);
    admin.scan("warm");
    admin.wait_for("warm", "/last/outcome", "not_modified");
}

#[test]
fn a_reload_applies_new_defaults_to_every_feed() {
    let site = Site::new();
    site.write("a.csv", "id,price,stock\n1,2,3\n");
    site.config("");
    site.run(&["feeds", "add", "added", "a.csv"]).exits(0);
    site.config(feed_table("listed", "a.csv", ""));
    let admin = Admin::start(&site);
    let feeds = ["added", "listed"];
    feeds.iter().for_each(|feed| drop(admin.wait_for(feed, "/records", 1)));
    site.config(feed_table("listed", "a.csv", "") + "[defaults]\nevery = '2h'\nignore = ['stock']");
    admin.daemon.signal("HUP");
    for feed in feeds {
        assert_eq!(admin.wait_for(feed, "/last/stats/updated", 1)["every"], "2h");
    }
}

#[test]
fn json_logs_have_one_line_for_a_scan_that_changed_or_failed() {
    let site = Site::new();
    site.write("a.csv", prices(3, "1"));
    site.config(feed_table("good", "a.csv", "") + &feed_table("bad", "b.csv", "") + "[log]\nformat = 'json'");
    site.run(&["run", "--burst"]).exits(2);
    site.write("a.csv", prices(3, "2"));
    let scans = || -> Vec<Value> {
        let log = site.run(&["run", "--burst"]).stderr;
        // The last line is the burst's summary.
        let lines = log.lines().rev().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut scans: Vec<_> = lines.filter(|line| line["span"]["name"] == "scan").collect();
        scans.sort_by_key(|line| line["span"]["feed"].to_string());
        scans
    };
    let [bad, good] = &scans()[..] else { panic!("each scan has one line") };
    assert!(bad["level"] == "WARN" && bad["code"] == "file" && bad["hint"].is_string(), "{bad}");
    assert!(good["level"] == "INFO" && good["updated"] == 3 && good["process_ms"].is_u64(), "{good}");
    assert_eq!(scans().len(), 1, "an unchanged scan is not logged");
}

#[test]
fn secrets_and_control_characters_reach_no_diagnostic() {
    let site = Site::new();
    let server = Server::http();
    let path = "/9f86d081884c7d65SECRET/feed.csv";
    server.reply(path, Reply::redirect(302, "/denied?signature=SECRET"));
    server.reply("/denied", Reply::status(403));
    site.write("odd.xml", "<a><b><id>1</id></b></a\u{1b}[2J\nforged>");
    let url = server.url(&format!("{path}?key=SECRET")).replace("://", "://ann:SECRET@");
    let feeds =
        feed_table("private", &url, "headers = { x-key = 'SECRET' }") + &feed_table("odd", "odd.xml", "");
    site.config(fetch_table(&server) + &feeds + "[log]\nlevel = 'debug'");
    let admin = Admin::start(&site);
    admin.wait_for("private", "/failure/code", "http_status");
    admin.wait_for("odd", "/status", "failing");
    eventually("both are logged", || admin.daemon.log().matches("scan failed").count() == 2);

    let routes = ["/metrics", "/api/v1/status", "/api/v1/feeds", "/api/v1/feeds/private/history"];
    let shown = routes.map(|route| admin.send_as(&admin.token, &format!("GET {route}"), "").body).concat();
    let log = admin.daemon.log();
    assert!(shown.contains("/***/feed.csv?key=***") && !shown.contains("SECRET"), "{shown}");
    assert!(!log.contains("SECRET") && !log.contains('\u{1b}') && !log.contains("\nforged"), "{log}");
}
