//! The daemons and all around them, and how each fault is made.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;
use feedmill_testkit::{Proxy, Redis, Reply, Server};
use serde_json::{Value, json};

use super::consumer::{Consumer, FULL_QUEUE, ROUTES};
use super::database::Database;
use super::lossy_proxy::LossyProxy;
use super::merged::Merged;
use super::shop::Shop;
use super::{Fault, Setup};
use crate::app;
use crate::harness::{Daemon, Ran, Site, eventually, feed_table, fetch_table, text, wait_for};

/// Ids, products, and the bytes of each. The last goes through the spool's disk, and is staged.
const SHOPS: [(&str, u32, usize); 5] =
    [("a.csv", 30, 16), ("b.xml", 30, 16), ("c.csv", 150, 32), ("d.xml", 200, 1000), ("e.csv", 350, 6000)];
/// The shop that is added by a command. Its guard holds each change of all prices until an approval comes.
const MANAGED: &str = "b.xml";
/// The shops that now and then serve a wrong export, which must never get through.
const UNRELIABLE: [&str; 2] = ["c.csv", "e.csv"];
const CHANGE_EVERY: Duration = Duration::from_millis(25);

pub struct World {
    daemons: Vec<Daemon>,
    site: Site,
    to_redis: Proxy,
    lossy: LossyProxy,
    redis: Redis,
    postgres: Option<Database>,
    server: Server,
    shops: Vec<Shop>,
    merged: Merged,
    consumer: Consumer,
    rng: Rng,
    fault: Option<Fault>,
    pub kills: u64,
}

impl World {
    pub fn new(setup: Setup, has_routes: bool, mut rng: Rng) -> World {
        let (site, redis, server) = (Site::new(), Redis::start(), Server::http());
        let lossy = LossyProxy::to(redis.port());
        let to_redis = Proxy::to(lossy.port);
        let postgres = (setup != Setup::Sqlite).then(Database::start);
        let mut shops = SHOPS.map(|(id, products, bytes)| Shop::new(id, products, bytes, &mut rng));
        let mut config = format!(
            "database = '{}'\n{}spool = 'spool'\n[scan]\nmemory = '32MiB'\nlease = '1s'\n\
             [sink]\nurl = 'redis://127.0.0.1:{}'\nbatch = 7\ntimeout = '1s'\n\
             [defaults]\nevery = '200ms'\nmax_removed = '100%'\n\
             guards = [{{ on = 'lost', field = 'price' }}, {{ on = 'jump', field = 'price', at_least = 9999 }}]\n",
            postgres.as_ref().map_or("state.db", |postgres| &postgres.url),
            fetch_table(&server),
            to_redis.port(),
        );
        for shop in &mut shops {
            server.put(&format!("/{}", shop.id), shop.serve());
            if shop.id != MANAGED {
                config += &feed_table(shop.id, &server.url(&format!("/{}", shop.id)), "");
            }
        }
        let merged = Merged::new(&server, &mut rng);
        config += &Merged::config(&server);
        for (feeds, queue) in ROUTES.iter().filter(|_| has_routes) {
            let limit = if *queue == FULL_QUEUE { 3 } else { 10_000 };
            config += &format!("\n[[routes]]\nfeeds = '{feeds}'\nqueue = '{queue}'\nmax_queued = {limit}\n");
        }
        stall_queue(&redis);
        site.config(config);
        fs::create_dir(site.path("spool")).unwrap();
        let guard = r#"[{"on":"change","field":"price","share":"50%"},{"on":"jump","field":"price","at_least":9999}]"#;
        site.ok(&["feeds", "add", MANAGED, &server.url(&format!("/{MANAGED}")), "--guards", guard]);
        let daemons =
            (0..if setup == Setup::Fleet { 3 } else { 1 }).map(|daemon| start(&site, daemon)).collect();
        let (shops, consumer) = (shops.into(), Consumer::default());
        World {
            daemons,
            site,
            to_redis,
            lossy,
            redis,
            postgres,
            server,
            shops,
            merged,
            consumer,
            rng,
            fault: None,
            kills: 0,
        }
    }

    pub fn daemons(&self) -> usize {
        self.daemons.len()
    }

    /// Sends SIGKILL, and starts another daemon.
    pub fn kill(&mut self, daemon: usize) {
        self.kills += u64::from(self.check_alive(daemon));
        drop(self.daemons.remove(daemon));
        // Nobody is left to end the dead daemon's frozen sessions, whose locks would last for another 10 seconds.
        self.postgres.iter().for_each(|postgres| postgres.proxy.close_frozen());
        self.daemons.insert(daemon, start(&self.site, daemon));
    }

    /// Returns once the fault is seen to bite, with the daemon that it chose, or else `victim`.
    pub fn begin(&mut self, fault: Fault, mut victim: usize) -> usize {
        self.wait_until("the daemons are up", |world| {
            world.daemons.iter().all(|it| it.log().contains("started"))
        });
        let replica = (fault == Fault::DatabaseFailedOver).then(|| self.database().server.start_replica());
        // News shows that there are connections to freeze, and that the replica has caught up.
        if matches!(fault, Fault::RedisFrozen | Fault::DatabaseFailedOver) {
            self.wait_for_news();
        }
        let code = match fault {
            Fault::RedisPaused | Fault::RedisFull | Fault::RedisEmptied => "code=redis",
            Fault::SpoolUnwritable => "code=spool",
            _ => "code=database",
        };
        let signs = |world: &World| match fault {
            Fault::RepliesDropped => world.lossy.dropped_pushes(),
            Fault::RedisFrozen => world.to_redis.swallowed(),
            Fault::DatabaseFrozen | Fault::DatabaseUnreachable => {
                world.postgres.iter().map(|postgres| postgres.proxy.swallowed()).sum()
            }
            Fault::DaemonFrozen => world.consumer.messages.len() as u64,
            Fault::ScanFrozen => app::changes(&world.consumer.messages, SHOPS[0].0).count() as u64,
            _ => world.daemons.iter().map(|daemon| daemon.log().matches(code).count() as u64).sum(),
        };
        let mut before = signs(self);
        self.fault = Some(fault);
        match (fault, &self.postgres) {
            (Fault::RepliesDropped, _) => self.lossy.drop_replies(true),
            (Fault::RedisPaused, _) => self.redis.pause(),
            (Fault::RedisFrozen, _) => match self.rng.bool() {
                true => self.to_redis.freeze_all(),
                false => self.to_redis.freeze_open(),
            },
            (Fault::RedisFull, _) => self.fill_redis(),
            (Fault::RedisEmptied, _) => self.redis.stop(),
            // Permissions do not bind root, so writes fail as on a full disk. The limit leaves room for the log.
            (Fault::DatabaseUnwritable, None) => {
                self.limit_files(&(self.daemons[0].log().len() + 32_000).to_string())
            }
            (Fault::DatabaseUnwritable, Some(_)) => self.set_read_only("on"),
            (Fault::SpoolUnwritable, _) => {
                fs::rename(self.site.path("spool"), self.site.path("spool-away")).unwrap();
                // A daemon may make the folder again before the file is in its place.
                eventually("a file replaces the spool", || {
                    _ = fs::remove_dir_all(self.site.path("spool"));
                    fs::write(self.site.path("spool"), "not a folder").is_ok()
                });
            }
            (Fault::DatabaseCrashed, _) => self.database().server.stop(),
            (Fault::DatabaseFrozen, _) => self.database().proxy.freeze_open(),
            (Fault::DatabaseUnreachable, _) => self.database().proxy.freeze_all(),
            (Fault::DatabaseFailedOver, _) => self.database().move_to(replica.unwrap()),
            (Fault::DaemonFrozen | Fault::ScanFrozen, _) => {
                if fault == Fault::ScanFrozen {
                    victim = self.catch_downloading();
                }
                self.daemons[victim].signal("STOP");
                self.pass(Duration::from_millis(1500));
                before = signs(self);
            }
        }
        self.wait_until(&format!("{fault:?} shows"), |world| signs(world) > before);
        victim
    }

    pub fn end(&mut self, fault: Fault, victim: usize) {
        if fault == Fault::DatabaseUnreachable {
            self.database().proxy.serve_new();
            // A daemon that is starting would otherwise wait 10 seconds before it gives up.
            if !self.daemons[victim].log().contains("started") {
                self.database().proxy.close_frozen();
            }
        }
        // A daemon that was started meanwhile has either got going or given up.
        eventually("the daemon is up or gone", || {
            self.daemons[victim].log().contains("started") || !self.daemons[victim].is_running()
        });
        match (fault, &self.postgres) {
            (Fault::RepliesDropped, _) => self.lossy.drop_replies(false),
            (Fault::RedisPaused, _) => self.redis.resume(),
            (Fault::RedisFrozen, _) => self.to_redis.serve_new(),
            (Fault::RedisFull, _) => self.redis.query(&["CONFIG", "SET", "maxmemory", "0"]),
            (Fault::RedisEmptied, _) => {
                self.redis.restart();
                stall_queue(&self.redis);
                self.consumer.redis_lost_its_data();
            }
            (Fault::DatabaseUnwritable, None) => self.limit_files("unlimited"),
            (Fault::DatabaseUnwritable, Some(_)) => self.set_read_only("off"),
            (Fault::SpoolUnwritable, _) => {
                fs::remove_file(self.site.path("spool")).unwrap();
                fs::rename(self.site.path("spool-away"), self.site.path("spool")).unwrap();
            }
            (Fault::DatabaseCrashed, _) => self.database().server.restart(),
            (Fault::DatabaseFrozen | Fault::DatabaseUnreachable, _) => {}
            (Fault::DatabaseFailedOver, _) => self.database().server.promote(),
            (Fault::DaemonFrozen | Fault::ScanFrozen, _) => self.daemons[victim].signal("CONT"),
        }
        if !self.check_alive(victim) {
            self.daemons[victim] = start(&self.site, victim);
        }
        self.fault = None;
    }

    pub fn pass(&mut self, time: Duration) {
        let until = Instant::now() + time;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            self.tick();
            std::thread::sleep(left.min(CHANGE_EVERY));
        }
    }

    /// Waits for a scan that began after now to be delivered.
    pub fn wait_for_news(&mut self) {
        let known = self.consumer.messages.len();
        let now = feedmill_model::Time::now().0;
        self.wait_until("new changes arrive", |world| {
            let is_new =
                |message: &Value| message["type"] == "changes" && message["version"].as_i64() > Some(now);
            world.consumer.messages[known..].iter().any(is_new)
        });
    }

    /// Lets the feeds rest, holds the messages against them, and returns the number of kills.
    pub fn check(mut self) -> u64 {
        self.redis.query::<()>(&["XGROUP", "DESTROY", FULL_QUEUE, "app"]);
        // By chance, no daemon may have downloaded a wrong export so far.
        self.wait_until("a scan is held", |world| {
            !app::of_type(&world.consumer.messages, "scan.held").is_empty()
        });
        app::send(&self.redis, json!({"op": "patch", "feed": MANAGED, "set": {"guards": []}}));
        // What was rejected stays held even without guards, so the last export must be held before it is approved.
        let managed = self.shops.iter_mut().find(|shop| shop.id == MANAGED).unwrap();
        self.server.put(&format!("/{MANAGED}"), managed.serve());
        app::send(&self.redis, json!({"op": "scan", "feed": MANAGED, "request": "unguarded"}));
        eventually("the managed shop is scanned without guards", || {
            self.consumer.read(&self.redis);
            self.consumer
                .messages
                .iter()
                .any(|it| it["type"] == "scan.finished" && it["request"] == "unguarded")
        });
        app::send(&self.redis, json!({"op": "approve", "feed": MANAGED}));
        for shop in &mut self.shops {
            self.server.put(&format!("/{}", shop.id), shop.serve());
            app::send(&self.redis, json!({"op": "scan", "feed": shop.id, "request": "last"}));
        }
        eventually("every feed has had its last scan", || {
            self.consumer.read(&self.redis);
            let answers = app::of_type(&self.consumer.messages, "scan.finished");
            self.shops
                .iter()
                .all(|shop| answers.iter().any(|it| it["feed"] == shop.id && it["request"] == "last"))
        });
        self.merged.settle(&self.site, &self.redis, &mut self.consumer);
        for daemon in &mut self.daemons {
            daemon.wait_for_log("started");
            daemon.stop();
        }
        self.consumer.read(&self.redis);
        let Consumer { messages, repeats, .. } = &self.consumer;
        for shop in &self.shops {
            let rebuilt = app::rebuild(messages, shop.id);
            assert!(rebuilt == shop.records(), "the messages do not rebuild {}", shop.id);
            assert!(rebuilt == self.site.export(shop.id), "the snapshot of {} differs", shop.id);
            check_every_version(messages, shop);
            check_holds(messages, shop.id);
        }
        self.merged.check(&self.site, messages);
        let changes: usize = self.shops.iter().map(|shop| app::changes(messages, shop.id).count()).sum();
        println!("{} kills, {} messages, {changes} changes, {repeats} replayed", self.kills, messages.len());
        self.kills
    }

    fn wait_until(&mut self, what: &str, is_so: impl Fn(&World) -> bool) {
        eventually(what, || {
            self.tick();
            for daemon in 0..self.daemons() {
                self.check_alive(daemon);
            }
            std::thread::sleep(CHANGE_EVERY);
            is_so(self)
        });
    }

    /// Changes a feed, perhaps sends a command, and reads what has come.
    fn tick(&mut self) {
        // The smaller of two draws, since a big shop is slow to write.
        let shop = &mut self.shops[self.rng.usize(..SHOPS.len()).min(self.rng.usize(..=SHOPS.len()))];
        shop.change(&mut self.rng);
        // A guard has nothing to compare a first scan with.
        let is_scanned =
            || self.consumer.messages.iter().any(|it| it["type"] == "changes" && it["feed"] == shop.id);
        let is_wrong = UNRELIABLE.contains(&shop.id) && self.rng.u8(..5) == 0 && is_scanned();
        self.server
            .put(&format!("/{}", shop.id), if is_wrong { shop.without_prices() } else { shop.serve() });
        let patch = json!({"timeout": format!("{}s", self.rng.u8(60..)), "meta": {"n": self.rng.u8(..)}});
        let command = match self.rng.u8(..40) {
            0 => Some(json!({"op": "resync", "feed": shop.id})),
            1..12 => Some(json!({"op": "scan", "feed": shop.id})),
            12..20 if shop.id == MANAGED => Some(json!({"op": "approve", "feed": shop.id})),
            23..25 if shop.id == MANAGED => {
                Some(json!({"op": "reject", "feed": shop.id, "request": "rejected"}))
            }
            25..28 if shop.id == MANAGED => {
                Some(json!({"op": "approve", "feed": shop.id, "keys": [0, self.rng.u8(1..40)]}))
            }
            20..23 if shop.id == MANAGED => Some(json!({"op": "patch", "feed": shop.id, "set": patch})),
            _ => None,
        };
        let correction = self.rng.bool().then(|| self.merged.change(&self.server, &mut self.rng)).flatten();
        if matches!(self.fault, Some(Fault::RedisPaused | Fault::RedisEmptied)) {
            return;
        }
        for command in command.into_iter().chain(correction).filter(|_| self.fault != Some(Fault::RedisFull))
        {
            app::send(&self.redis, command);
        }
        self.consumer.read(&self.redis);
    }

    /// A daemon may end by itself only when a fault keeps it from starting.
    fn check_alive(&mut self, daemon: usize) -> bool {
        let is_running = self.daemons[daemon].is_running();
        if !is_running {
            let log = self.daemons[daemon].log();
            assert!(self.fault.is_some() && log.contains("error: ") && !log.contains("started"), "{log}");
        }
        is_running
    }

    /// Returns a daemon that is waiting for a new version of the first shop.
    fn catch_downloading(&mut self) -> usize {
        let (shop, server) = (&mut self.shops[0], &self.server);
        let path = format!("/{}", shop.id);
        shop.change(&mut self.rng);
        server.reply(&path, Reply::ok(shop.serve()).delay(Duration::from_millis(500)));
        let earlier = server.requests_to(&path).len();
        let request = wait_for("a daemon downloads", || server.requests_to(&path).into_iter().nth(earlier));
        shop.change(&mut self.rng);
        server.put(&path, shop.serve());
        request.header("user-agent").unwrap().trim_start_matches("daemon-").parse().unwrap()
    }

    fn fill_redis(&self) {
        let info: String = self.redis.query(&["INFO", "memory"]);
        let used: usize =
            info.lines().find_map(|line| line.strip_prefix("used_memory:")?.parse().ok()).unwrap();
        // The daemon's own messages take the last of the room.
        self.redis.query::<()>(&["CONFIG", "SET", "maxmemory", &(used + 10_000).to_string()]);
    }

    fn limit_files(&self, bytes: &str) {
        let (pid, limit) = (self.daemons[0].pid().to_string(), format!("--fsize={bytes}:"));
        Ran::of(Command::new("prlimit").args(["--pid", &pid, &limit])).exits(0);
    }

    fn set_read_only(&mut self, value: &str) {
        self.database().server.set("default_transaction_read_only", value);
    }

    fn database(&mut self) -> &mut Database {
        self.postgres.as_mut().expect("the setup has PostgreSQL")
    }
}

/// A round that hangs may never do so again, so this tells where the work is waiting.
impl Drop for World {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for daemon in &mut self.daemons {
            eprintln!("daemon {} is running: {}", daemon.pid(), daemon.is_running());
        }
        // What a fault has stopped would not answer.
        if self.fault.is_some() {
            return;
        }
        let commands: Vec<String> = self.redis.query(&["LRANGE", "feedmill:commands", "0", "9"]);
        eprintln!("commands in Redis: {commands:?}\n{}", self.site.run(&["status"]).stdout);
        if let Some(Database { server, url, .. }) = &self.postgres {
            let tables = ["nodes", "roles", "claims", "requests"].map(|it| format!("TABLE feedmill.{it}"));
            let sessions = "SELECT pid, state, wait_event, now() - state_change, pg_blocking_pids(pid), query
                            FROM pg_stat_activity WHERE backend_type = 'client backend'";
            for query in tables.iter().map(String::as_str).chain([sessions]) {
                eprintln!("{query}\n{}", server.sql(url, query));
            }
        }
    }
}

/// A consumer group that reads nothing keeps the queue full, until the round's end.
fn stall_queue(redis: &Redis) {
    redis.query::<()>(&["XGROUP", "CREATE", FULL_QUEUE, "app", "0", "MKSTREAM"]);
}

/// With SIGXFSZ ignored, a write past the file size limit fails and does not end the process.
fn start(site: &Site, number: usize) -> Daemon {
    let binary = std::env::var("FAULT_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_feedmill").into());
    // A daemon that outlived a killed run would take the commands of a later round that got its Redis port.
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "/bin/sh"]);
    command.args(["-c", r#"trap '' XFSZ; exec "$0" run -c feedmill.toml"#, &binary]);
    command
        .current_dir(site.path(""))
        .env_clear()
        .env("FEEDMILL_FETCH_USER_AGENT", format!("daemon-{number}"));
    site.spawn(command)
}

/// After each version the app holds something that the shop really served, never a mix of two. Only a decision about
/// some of the held changes makes a mix, and then each price is still one that its key had.
fn check_every_version(messages: &[Value], shop: &Shop) {
    let mut is_mixed = false;
    let number = |value: &Value| text(value).parse::<u64>().unwrap();
    let mut prices = BTreeMap::new();
    let held = versions_with_holds(messages, shop.id);
    for message in messages.iter().filter(|it| it["type"] == "changes" && it["feed"] == shop.id) {
        if message["reason"] != "resync" {
            is_mixed = held.contains(&message["version"].as_i64());
        }
        let before = (message["reason"] == "resync").then(|| prices.clone());
        for change in message["changes"].as_array().unwrap() {
            assert!(
                change["record"]["price"].is_string(),
                "{} sent a wrong export as {}",
                shop.id,
                message["reason"]
            );
            match change["op"] == "removed" {
                true => prices.remove(&number(&change["key"])),
                false => prices.insert(number(&change["key"]), number(&change["record"]["price"])),
            };
        }
        assert!(before.is_none_or(|before| before == prices), "a resync of {} changed something", shop.id);
        let is_whole = message["part"] == message["parts"];
        let is_real = if is_mixed { shop.has_served_each(&prices) } else { shop.has_served(&prices) };
        assert!(!is_whole || is_real, "{} never was as in {}", shop.id, message["version"]);
    }
}

/// The versions after which the app has been told that some of the managed shop's changes are held.
fn versions_with_holds(messages: &[Value], feed: &str) -> HashSet<Option<i64>> {
    let (mut versions, mut scopes) = (HashSet::new(), HashSet::new());
    for message in messages.iter().filter(|it| it["feed"] == feed && feed == MANAGED) {
        match text(&message["type"]).split_once('.') {
            Some((scope, "held")) => scopes.insert(scope.to_owned()),
            Some((scope, "cleared")) => scopes.remove(scope),
            _ => false,
        };
        let version = message["version"].as_i64();
        _ = if scopes.is_empty() { versions.remove(&version) } else { versions.insert(version) };
    }
    versions
}

/// Each hold is announced once and cleared once, and no scan sends changes in between. An approval of some of its
/// changes sends those, and announces the rest again.
fn check_holds(messages: &[Value], feed: &str) {
    let (mut is_held, mut approved) = (false, None);
    for message in messages.iter().filter(|message| message["feed"] == feed) {
        let version = message["version"].as_i64();
        match text(&message["type"]).as_str() {
            "scan.held" => {
                let is_decided = approved.take() == Some(version) || message["request"] == "rejected";
                assert!(!std::mem::replace(&mut is_held, true) || is_decided, "{message}");
            }
            "scan.cleared" => assert!(std::mem::take(&mut is_held), "{message}"),
            "changes" if is_held && message["reason"] != "resync" => {
                assert!(feed == MANAGED, "{feed} sent changes while it was held");
                approved = Some(version);
            }
            "scan.finished" => assert_eq!(approved, None, "{feed} sent changes while it was held"),
            _ => {}
        }
    }
    assert!(!is_held, "{feed} is still held");
}
