//! Feeds change while the daemon is killed at random moments, and while all around it fails.
//!
//! `FAULT_SEED` repeats the faults and the changes of an earlier run, though not their exact timing.
//! `FAULT_KILLS` is the number of kills that the three tests share.

mod consumer;
mod proxy;
mod shop;
mod world;

use std::time::Duration;

use fastrand::Rng;

use self::world::World;

const DEFAULT_KILLS: u64 = 40;
/// Each round has new servers, since a replay grows with all that went before it.
const KILLS_PER_ROUND: u64 = 25;

#[test]
fn sqlite() {
    run(Setup::Sqlite, 2);
}

#[test]
fn postgres() {
    run(Setup::Postgres, 4);
}

#[test]
fn three_daemons_on_postgres() {
    run(Setup::Fleet, 4);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setup {
    Sqlite,
    Postgres,
    Fleet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    RepliesDropped,
    RedisPaused,
    RedisFull,
    RedisEmptied,
    DatabaseUnwritable,
    SpoolUnwritable,
    DatabaseCrashed,
    /// Stopped for longer than its lease, then continued.
    DaemonFrozen,
    /// The same during a download, so that it wakes with a result that another daemon has overtaken.
    ScanFrozen,
}

impl Setup {
    fn faults(self) -> Vec<Fault> {
        use Fault::*;
        let mut faults =
            vec![RepliesDropped, RedisPaused, RedisFull, RedisEmptied, DatabaseUnwritable, SpoolUnwritable];
        faults.extend((self != Setup::Sqlite).then_some(DatabaseCrashed));
        faults.extend(if self == Setup::Fleet { &[DaemonFrozen, ScanFrozen][..] } else { &[] });
        faults
    }
}

fn run(setup: Setup, share: u64) {
    let number = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (mut seed, wanted) =
        (number("FAULT_SEED").unwrap_or(1), number("FAULT_KILLS").unwrap_or(DEFAULT_KILLS).div_ceil(share));
    let mut kills = 0;
    while kills < wanted {
        println!("{setup:?}: FAULT_SEED={seed}");
        kills += round(setup, seed, (wanted - kills).min(KILLS_PER_ROUND));
        seed += 1;
    }
    println!("{setup:?}: passed with {kills} kills");
}

/// Makes every fault happen, and at least so many kills. Returns how many there were.
fn round(setup: Setup, seed: u64, kills: u64) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(setup, rng.fork());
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

        for _ in world.kills..kills * turn / faults.len() as u64 {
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
