//! Feeds change while the daemon is killed at random moments, and while all around it fails.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `FAULT_COUNT` | The least number of faults, kills included, on each kind of database. |
//! | `FAULT_JOBS` | How many rounds run at once on each kind of database. |
//! | `FAULT_BINARY` | The absolute path of another build of the daemon, such as an optimised one. |
//! | `FAULT_SEED` | The first round's seed, which repeats its faults and changes, though not their timing. |

mod consumer;
mod database;
mod lossy_proxy;
mod merged;
mod shop;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use self::world::World;

/// Rounds are never cut short and each setup gets one, so this gives one round on SQLite and two on PostgreSQL.
const DEFAULT_COUNT: u64 = 1;
const DEFAULT_JOBS: u64 = 2;

#[test]
fn sqlite() {
    run("SQLite", &[Setup::Sqlite], false);
}

#[test]
fn postgres() {
    run("PostgreSQL", &[Setup::Postgres, Setup::Fleet], false);
}

#[test]
fn routes() {
    run("Routes", &[Setup::Sqlite, Setup::Postgres], true);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setup {
    Sqlite,
    Postgres,
    /// Three daemons on PostgreSQL.
    Fleet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    RepliesDropped,
    RedisPaused,
    /// The open connections to Redis go silent for good, and perhaps new ones too for a while.
    RedisFrozen,
    RedisFull,
    RedisEmptied,
    DatabaseUnwritable,
    SpoolUnwritable,
    DatabaseCrashed,
    /// The open connections to PostgreSQL go silent for good, while new ones work.
    DatabaseFrozen,
    /// The same, but for a while new connections are silent too.
    DatabaseUnreachable,
    /// The primary crashes, and its address leads to a synchronous replica some time before that is promoted.
    DatabaseFailedOver,
    /// Stopped for longer than its lease, then continued.
    DaemonFrozen,
    /// The same during a download, so that it wakes with a result that another daemon has overtaken.
    ScanFrozen,
}

impl Setup {
    /// The faults of one round, apart from its kills.
    fn faults(self) -> Vec<Fault> {
        use Fault::*;
        let mut faults = vec![RepliesDropped, RedisPaused, RedisFrozen, RedisFull, RedisEmptied];
        faults.extend([DatabaseUnwritable, SpoolUnwritable]);
        if self != Setup::Sqlite {
            faults.extend([DatabaseCrashed, DatabaseFrozen, DatabaseUnreachable, DatabaseFailedOver]);
        }
        if self == Setup::Fleet {
            faults.extend([DaemonFrozen, ScanFrozen]);
        }
        faults
    }

    /// The kills of one round.
    fn kills(self) -> u64 {
        self.faults().len() as u64 * 3 / 2
    }
}

/// Runs rounds until there have been enough faults. Each round has new servers, since a replay grows with all
/// that went before it.
fn run(database: &str, setups: &[Setup], has_routes: bool) {
    let number = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (wanted, mut planned, mut rounds) = (number("FAULT_COUNT").unwrap_or(DEFAULT_COUNT), 0, Vec::new());
    while planned < wanted || rounds.len() < setups.len() {
        let seed = number("FAULT_SEED").unwrap_or(1) + rounds.len() as u64;
        let setup = setups[seed as usize % setups.len()];
        planned += setup.faults().len() as u64 + setup.kills();
        rounds.push((setup, seed));
    }
    let (rounds, counts) = (Mutex::new(rounds.into_iter()), Mutex::new(BTreeMap::<String, u64>::new()));
    let next = || rounds.lock().unwrap().next();
    let work = || {
        while let Some((setup, seed)) = next() {
            // The thread's name puts the seed into the message of a panic.
            let named = thread::Builder::new().name(format!("{setup:?} FAULT_SEED={seed}"));
            let Ok(kills) = named.spawn(move || round(setup, seed, has_routes)).unwrap().join() else {
                rounds.lock().unwrap().by_ref().for_each(drop);
                panic!("{setup:?} failed with FAULT_SEED={seed}");
            };
            let mut counts = counts.lock().unwrap();
            *counts.entry("Killed".into()).or_default() += kills;
            setup.faults().iter().for_each(|fault| *counts.entry(format!("{fault:?}")).or_default() += 1);
            println!("{database}: {} of {planned} faults", counts.values().sum::<u64>());
        }
    };
    thread::scope(|scope| {
        (0..number("FAULT_JOBS").unwrap_or(DEFAULT_JOBS)).for_each(|_| drop(scope.spawn(work)))
    });
    let counts = counts.into_inner().unwrap();
    let total: u64 = counts.values().sum();
    let lines: String = counts.iter().map(|(fault, count)| format!("\n{count:>7} {fault}")).collect();
    println!("{database}: passed with {total} faults{lines}");
    assert!(total >= wanted);
}

/// Makes each of the setup's faults happen once, between its kills. Returns how many kills there were.
fn round(setup: Setup, seed: u64, has_routes: bool) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(setup, has_routes, rng.fork());
    let mut faults = setup.faults();
    rng.shuffle(&mut faults);
    let up_to = |millis: u64, rng: &mut Rng| Duration::from_millis(rng.u64(..millis));
    for (fault, turn) in faults.iter().zip(1..) {
        let victim = world.begin(*fault, rng.usize(..world.daemons()));
        world.pass(up_to(300, &mut rng));
        if !matches!(fault, Fault::DaemonFrozen | Fault::ScanFrozen) && rng.bool() {
            world.kill(victim);
            world.pass(up_to(300, &mut rng));
        }
        world.end(*fault, victim);
        // Without a restart, unless the daemon could not start at all.
        world.wait_for_news();

        while world.kills < setup.kills() * turn / faults.len() as u64 {
            // Most kills hit a daemon at work, and some one that is starting.
            if rng.u8(..4) > 0 {
                world.wait_for_news();
            }
            world.pass(up_to(200, &mut rng));
            world.kill(rng.usize(..world.daemons()));
        }
    }
    world.check()
}
