//! Running the binary in a folder of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use feedmill_model::SETTLING_TIME;
use feedmill_store::{Location, Store};
use feedmill_testkit::{Postgres, Redis, Server};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tempfile::TempDir;

/// Long enough for a busy machine. It only ever delays a failure.
const PATIENCE: Duration = Duration::from_secs(120);

pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

/// A folder that is the working directory and the home of every process started in it.
pub struct Site {
    folder: TempDir,
    daemons: AtomicUsize,
}

impl Site {
    pub fn new() -> Site {
        Site { folder: tempfile::tempdir().unwrap(), daemons: AtomicUsize::new(0) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces a file in one step, with one that was finished long enough ago to be believed at once.
    pub fn write(&self, name: &str, data: impl AsRef<[u8]>) {
        fs::write(self.path(".new"), data).unwrap();
        let file = File::options().write(true).open(self.path(".new")).unwrap();
        file.set_modified(SystemTime::now() - 2 * SETTLING_TIME).unwrap();
        fs::rename(self.path(".new"), self.path(name)).unwrap();
    }

    /// Writes the config file, which every later command reads.
    pub fn config(&self, toml: impl AsRef<str>) {
        self.write("feedmill.toml", toml.as_ref());
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_feedmill"));
        command.args(args).current_dir(self.folder.path()).env_clear().stdin(Stdio::null());
        command.env("HOME", self.folder.path()).env("TMPDIR", self.folder.path());
        if self.path("feedmill.toml").exists() {
            command.env("FEEDMILL_CONFIG", "feedmill.toml");
        }
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// Runs a command that must succeed, and returns its JSON lines.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Vec<Value> {
        self.run(args).exits(0).lines()
    }

    pub fn status(&self, feed: &str) -> Value {
        self.run(&["status", feed]).lines().pop().unwrap_or_default()
    }

    pub fn export(&self, feed: &str) -> BTreeMap<String, Value> {
        self.ok(&["export", feed])
            .into_iter()
            .map(|line| (text(&line["key"]), line["record"].clone()))
            .collect()
    }

    /// Runs `action` on the SQLite database `state.db`, which a daemon may be using.
    pub fn with_store<T>(&self, action: impl AsyncFnOnce(&Store) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let store = Store::open(&Location::Sqlite(self.path("state.db"))).await.unwrap();
            let result = action(&store).await;
            store.close().await;
            result
        })
    }

    /// Edits the SQLite database `state.db` behind Feedmill's back.
    pub fn sql(&self, text: &str) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut db = SqliteConnection::connect(self.path("state.db").to_str().unwrap()).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(text)).execute(&mut db).await.unwrap();
            db.close().await.unwrap();
        });
    }

    /// Starts `feedmill run` and waits until it is up.
    pub fn daemon(&self) -> Daemon {
        let daemon = self.spawn(self.command(&["run"]));
        daemon.wait_for_log("started");
        daemon
    }

    pub fn spawn(&self, mut command: Command) -> Daemon {
        let number = self.daemons.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|stream| self.path(&format!("daemon-{number}.{stream}")));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Daemon { child: command.spawn().unwrap(), stdout, stderr }
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    /// It printed no data, and an error with this code and a hint.
    #[track_caller]
    pub fn fails(self, code: &str) -> Ran {
        assert!(
            self.stderr.contains(&format!("error: {code}: ")) && self.stderr.contains("hint: "),
            "{}",
            self.stderr
        );
        assert_eq!(self.stdout, "");
        self.exits(2)
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A running process, killed when dropped.
pub struct Daemon {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Daemon {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn log(&self) -> String {
        whole_lines(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), || self.log().contains(text));
    }

    /// What it has printed so far.
    pub fn messages(&self) -> Vec<Value> {
        whole_lines(&self.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Sends a signal, by its name without `SIG`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the process ends", || self.child.try_wait().unwrap()).code()
    }

    /// Sends SIGTERM, after which it must exit with 0.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert_eq!(self.exit_code(), Some(0));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(40).collect();
            last.iter().rev().for_each(|line| eprintln!("daemon: {line}"));
        }
    }
}

fn whole_lines(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    let end = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)),
        );
    }
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    wait_for(what, || is_so().then_some(()));
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A `[fetch]` table that may reach the tests' servers.
pub fn fetch_table(server: &Server) -> String {
    format!("[fetch]\nallow_networks = ['127.0.0.0/8', '::1']\nca_file = {:?}\n", server.ca_file())
}

pub fn sink_table(redis: &Redis) -> String {
    format!("[sink]\nurl = '{}'\n", redis.url())
}

pub fn feed_table(id: &str, url: &str, more: &str) -> String {
    format!("[[feeds]]\nid = '{id}'\nurl = '{url}'\n{more}\n")
}

/// A CSV feed of the keys `0..count`, all at one price.
pub fn prices(count: usize, price: &str) -> String {
    (0..count).fold("id,price\n".to_owned(), |csv, key| csv + &format!("{key},{price}\n"))
}
