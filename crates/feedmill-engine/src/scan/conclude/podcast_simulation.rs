//! Shows that publish, edit, move and take down episodes for 90 days, polled on the real schedule and compared by the
//! real scan. `PODCAST_SHOWS` sets how many there are, and `--nocapture` prints the figures.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use fastrand::Rng;
use feedmill_diff::{CHUNK_SIZE, CompareProgress, Context, ScratchBlocks, Unlimited};
use feedmill_fetch::Validators;
use feedmill_model::{Settings, Stats, Time};
use feedmill_spool::SpoolDir;
use feedmill_store::{Feed, Reading};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{Attempt, ScanResult, Scanned, conclude};
use crate::scan::control::Trigger;
use crate::scan::plan::Plan;
use crate::scan::snapshot::{Changes, Stored};
use crate::{FeedSpec, timing};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const START: i64 = 20_000 * DAY;
const END: i64 = START + 90 * DAY;
/// Everything that happens before the end is seen by this time.
const LAST_POLL: i64 = END + 7 * HOUR;

#[derive(Clone, Copy)]
enum Event {
    Publish,
    Edit,
    /// The latest episode gets another file under the same guid.
    Reupload,
    /// The latest episode vanishes, and may come back.
    TakeDown,
    Restore,
    /// New signatures and another tracking prefix.
    Rotate,
    /// New guids.
    Regenerate,
    /// New guids and new files.
    MoveHost,
}

struct Episode {
    published: i64,
    edits: u32,
    uploads: u32,
    is_down: bool,
}

#[derive(Default)]
struct Show {
    episodes: Vec<Episode>,
    /// How many of its last episodes the feed lists.
    keeps: usize,
    has_guids: bool,
    reuses_title: bool,
    host: u32,
    guids: u32,
    rotations: usize,
    /// The episode that is down and may come back.
    taken_down: Option<usize>,
}

impl Show {
    fn apply(&mut self, at: i64, event: Event) {
        let last = self.episodes.len().saturating_sub(1);
        match event {
            Event::Publish => {
                self.episodes.push(Episode { published: at, edits: 0, uploads: 0, is_down: false })
            }
            // An episode that comes back with another title, guid and file has nothing left to be known by.
            Event::Edit if self.episodes[last].is_down => {}
            Event::Edit => self.episodes[last].edits += 1,
            Event::Reupload => self.episodes[last].uploads += 1,
            Event::TakeDown => (self.episodes[last].is_down, self.taken_down) = (true, Some(last)),
            Event::Restore => {
                self.taken_down.take().into_iter().for_each(|number| self.episodes[number].is_down = false)
            }
            Event::Rotate => self.rotations += 1,
            Event::Regenerate => self.guids += 1,
            Event::MoveHost => (self.host, self.guids) = (self.host + 1, self.guids + 1),
        }
    }

    fn listed(&self) -> impl Iterator<Item = (usize, &Episode)> {
        self.episodes.iter().enumerate().rev().take(self.keeps).filter(|(_, episode)| !episode.is_down)
    }

    /// Each item has its number in a tag that Feedmill does not know, so that the answers can be checked.
    fn rss(&self) -> String {
        let prefix = ["", "dts.podtrac.com/redirect.mp3/", "op3.dev/e/pdst.fm/e/"][self.rotations / 5 % 3];
        let mut rss = "<rss><channel><title>Show</title>".to_owned();
        for (number, Episode { published, edits, uploads, .. }) in self.listed() {
            let Show { host, guids, rotations, .. } = self;
            let guid = if self.has_guids { format!("<guid>{guids}-{number}</guid>") } else { String::new() };
            let title = if self.reuses_title {
                "The news".to_owned()
            } else {
                format!("Episode {number}, take {edits}")
            };
            let url = format!(
                "https://{prefix}host{host}.example/{number}-{uploads}.mp3?Expires={rotations}&amp;Signature=s{rotations}"
            );
            let notes = format!(
                "<description>Notes {number}.{edits} by {host}</description><pubDate>{}</pubDate>",
                Time(*published)
            );
            write!(
                rss,
                "<item><n>{number}</n>{guid}<title>{title}</title>{notes}<enclosure url='{url}'/></item>"
            )
            .unwrap();
        }
        rss + "</channel></rss>"
    }
}

/// A show, what will happen to it in order, and whether it is regular.
fn invent(rng: &mut Rng) -> (Show, Vec<(i64, Event)>, bool) {
    let kind = rng.u8(..100);
    let hour = rng.i64(0..24) * HOUR;
    let weekday = rng.i64(0..7);
    let slack = [0, 10, 20, 40][rng.usize(..4)] * MINUTE;
    let is_on = |day: i64| match kind {
        0..10 => true,
        10..20 => (day + weekday) % 7 < 5,
        20..30 => [0, 3].contains(&((day + weekday) % 7)),
        30..60 => (day + weekday) % 7 == 0,
        _ => (day + weekday) % 14 == 0,
    };
    let (is_regular, mut times) = (kind < 70, Vec::new());
    let mean_gap = rng.i64(3..30) as usize;
    // A third of the regular shows go by a clock that is put back or forward in the meantime.
    let shift_at = START + rng.i64(0..90) * DAY;
    let shift = [0, 0, 0, 0, HOUR, -HOUR][rng.usize(..6)];
    for day in START / DAY - 200..END / DAY {
        let usual = day * DAY + hour + if day * DAY > shift_at { shift } else { 0 };
        match is_regular {
            true if is_on(day) && rng.u8(..20) > 0 => times.push(usual + rng.i64(-slack..=slack)),
            false if rng.usize(..mean_gap) == 0 || times.is_empty() => {
                times.push(day * DAY + rng.i64(0..DAY))
            }
            _ => {}
        }
    }
    times.retain(|time| *time < END);
    let show = Show {
        keeps: [2, 5, 12][rng.usize(..3)],
        has_guids: rng.u8(..5) > 0,
        reuses_title: kind < 20 && rng.bool(),
        ..Show::default()
    };
    let mut events: Vec<_> = times.iter().map(|time| (time / 1000 * 1000, Event::Publish)).collect();
    // These are over half a day apart. An episode whose guid, file and title all change between two polls cannot be known.
    let mut at = START;
    while at < END - 3 * DAY {
        at += rng.i64(DAY / 2..20 * DAY);
        let kinds = [
            Event::Edit,
            Event::Reupload,
            Event::TakeDown,
            Event::Regenerate,
            Event::MoveHost,
            Event::Restore,
        ];
        events.push((at.min(END), kinds[rng.usize(..kinds.len())]));
    }
    if rng.u8(..10) == 0 {
        events.extend((START / DAY..END / DAY).step_by(2).map(|day| (day * DAY + 7 * HOUR, Event::Rotate)));
    }
    events.sort_by_key(|(at, _)| *at);
    (show, events, is_regular)
}

#[derive(Default)]
struct Tally {
    polls: u64,
    withdrawn: u64,
    /// The time from each new episode to its notification, for irregular shows and for regular ones.
    delays: [Vec<i64>; 2],
}

/// Scans the show's feed as a worker would, and returns the changes.
fn scan(
    feed: &mut Feed,
    reading: &mut Reading,
    spec: &FeedSpec,
    cx: &Context,
    blocks: &mut ScratchBlocks,
    rss: String,
) -> Vec<Value> {
    let (stored, mut lines) = (Stored::of(feed, Some(reading)), Vec::<Vec<u8>>::new());
    let report = stored.scan(cx, spec, rss.into_bytes().into(), true, blocks, &mut lines).unwrap();
    let changes = Changes::new(report, cx.version);
    let plan = Plan::default();
    let validators = Validators::default();
    let scanned = Scanned {
        plan,
        validators,
        moved_to: None,
        max_age: None,
        body_hash: Some(0),
        changes: Some(Box::new(changes)),
    };
    let trigger = Trigger::Schedule;
    let result = ScanResult::Scanned(scanned);
    let attempt = Attempt {
        trigger,
        answered: &[],
        must_commit: false,
        started: cx.now,
        stats: Stats::default(),
        result,
        expiry: None,
        expired: None,
    };
    conclude(feed, reading, attempt, cx.now, &mut || 0);
    lines.iter().map(|line| serde_json::from_slice(line).unwrap()).collect()
}

fn simulate(seed: u64, pool: &rayon::ThreadPool) -> Tally {
    let (mut show, events, is_regular) = invent(&mut Rng::with_seed(seed));
    let settings = json!({"id": seed.to_string(), "url": "https://a.example", "every": "10m", "max_every": "6h", "withdraw": true});
    let spec = FeedSpec::resolve(serde_json::from_value::<Settings>(settings).unwrap()).ok().unwrap();
    let mut feed = Feed { settings: spec.settings.clone(), ..super::tests::feed() };
    let mut reading = Reading::default();
    let spool = &SpoolDir::default();
    let progress = &CompareProgress::default();
    let mut blocks = ScratchBlocks::new(spool);
    let mut events = events.into_iter().peekable();
    let mut tally = Tally::default();
    // The episode that the app has under each key, and those that it has ever had.
    let (mut app, mut known) = (HashMap::<String, usize>::new(), HashSet::new());
    let mut now = Time(START);
    while now.0 < LAST_POLL {
        tally.polls += 1;
        let happened = std::iter::from_fn(|| events.next_if(|(at, _)| *at <= now.0))
            .map(|(at, event)| show.apply(at, event));
        if happened.count() == 0 {
            feed.state.good_at = Some(now);
            now = timing::after_good_scan(&mut feed, now, now).unwrap();
            continue;
        }
        let budget = &Unlimited;
        let version = now.0;
        let chunk_size = CHUNK_SIZE;
        let cx = Context {
            spec: spec.compare,
            spool,
            pool,
            progress,
            budget,
            redactor: feedmill_model::Redactor::NONE,
            seed,
            now,
            version,
            chunk_size,
        };
        for change in scan(&mut feed, &mut reading, &spec, &cx, &mut blocks, show.rss()) {
            let key = change["key"].as_str().unwrap();
            let number = change["record"]["n"].as_str().unwrap().parse().unwrap();
            let (episode, place): (&Episode, _) =
                (&show.episodes[number], || format!("show {seed}: {change}"));
            match change["op"].as_str().unwrap() {
                "added" => {
                    assert!(!app.values().any(|other| *other == number), "{}", place());
                    let is_news = known.insert(number) && now.0 > START;
                    // One that was taken down before any poll saw it, and is back days later, is old news.
                    assert!(
                        change["backfill"].is_null() == is_news
                            || now.0 - episode.published > 2 * DAY && !change["backfill"].is_null(),
                        "{}",
                        place()
                    );
                    tally.delays[usize::from(is_regular)]
                        .extend(change["backfill"].is_null().then_some(now.0 - episode.published));
                    app.insert(key.to_owned(), number);
                }
                "updated" => assert_eq!(app.get(key), Some(&number), "{}", place()),
                _ => {
                    assert!(
                        episode.is_down && change["why"] == "withdrawn" && app.remove(key) == Some(number),
                        "{}",
                        place()
                    );
                    tally.withdrawn += 1;
                }
            }
        }
        assert!(
            show.listed().all(|(number, _)| app.values().any(|had| *had == number)),
            "show {seed} lacks an episode"
        );
        now = feed.schedule.due_at.unwrap();
    }
    let is_missed = |(number, episode): (usize, &Episode)| {
        episode.published > START
            && !episode.is_down
            && !known.contains(&number)
            && show.listed().any(|(listed, _)| listed == number)
    };
    assert!(!show.episodes.iter().enumerate().any(is_missed), "show {seed}");
    tally
}

#[test]
fn only_new_episodes_are_announced_and_soon_with_few_polls() {
    let shows = std::env::var("PODCAST_SHOWS").map_or(120, |shows| shows.parse().unwrap());
    let pool = rayon::ThreadPoolBuilder::new().build().unwrap();
    let tallies: Vec<_> =
        pool.install(|| (0..shows).into_par_iter().map(|seed| simulate(seed, &pool)).collect());
    let [irregular, regular] = [0, 1].map(|kind| {
        let mut delays: Vec<_> =
            tallies.iter().flat_map(|tally| tally.delays[kind].iter().copied()).collect();
        delays.sort_unstable();
        delays
    });
    let polls = tallies.iter().map(|tally| tally.polls).sum::<u64>() as f64
        / (shows as i64 * (LAST_POLL - START) / (10 * MINUTE)) as f64;
    let prompt = regular.partition_point(|delay| *delay <= 10 * MINUTE) as f64 / regular.len() as f64;
    let withdrawn: u64 = tallies.iter().map(|tally| tally.withdrawn).sum();
    let [median, high] = [50, 95].map(|percent| irregular[irregular.len() * percent / 100] / MINUTE);
    println!(
        "{shows} shows: {} notifications, {withdrawn} withdrawals, {:.1}% of the polls",
        regular.len() + irregular.len(),
        100.0 * polls
    );
    println!(
        "regular: {:.1}% within ten minutes; irregular: median {median} min, 95% within {high} min",
        100.0 * prompt
    );
    assert!(polls <= 0.2 && prompt >= 0.95 && withdrawn > 0);
}
