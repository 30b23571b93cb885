//! A changing catalogue, served by publishers that now and then give only a part of it.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use feedmill_model::Time;
use feedmill_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::clocked::{self, Clocked};
use crate::harness::Site;

const SEEDS: u64 = 3;
const ROUNDS: usize = 25;
const PAGE_SIZE: usize = 10;
const FILES: usize = 12;

/// The products in the order in which they are published, each with its id and price.
#[derive(Clone)]
struct Catalogue {
    products: Vec<(usize, String)>,
    next_id: usize,
}

impl Catalogue {
    fn new() -> Catalogue {
        Catalogue { products: (0..120).map(|id| (id, "129.90".to_owned())).collect(), next_id: 120 }
    }

    fn change(&mut self, rng: &mut Rng) {
        // The end is where a real change is hardest to tell from a cut.
        let place =
            |rng: &mut Rng, count: usize| if rng.u8(..3) == 0 { count - 1 } else { rng.usize(..count) };
        let price = |rng: &mut Rng| format!("{}.90", rng.usize(120..140));
        let count = self.products.len();
        self.products[place(rng, count)].1 = price(rng);
        if rng.bool() {
            self.products.remove(place(rng, count));
        }
        if rng.bool() {
            self.products.insert(place(rng, self.products.len() + 1), (self.next_id, price(rng)));
            self.next_id += 1;
        }
    }

    fn prices(&self) -> BTreeMap<String, String> {
        self.products.iter().map(|(id, price)| (id.to_string(), price.clone())).collect()
    }

    fn csv(&self, is_wanted: impl Fn(usize) -> bool) -> String {
        let rows = self.products.iter().filter(|(id, _)| is_wanted(*id));
        rows.fold("id,price\n".to_owned(), |csv, (id, price)| csv + &format!("{id},{price}\n"))
    }

    fn lines(&self) -> String {
        self.records().iter().map(|record| format!("{record}\n")).collect()
    }

    fn records(&self) -> Vec<Value> {
        self.products.iter().map(|(id, price)| json!({"id": id, "price": price})).collect()
    }
}

/// Publishes the catalogue, with a fault if it is given a source of chance.
type Publish = fn(&Site, &Server, &Catalogue, Option<&mut Rng>);

/// Takes too little off the end for the removal guard to notice.
fn cut(mut text: String, rng: Option<&mut Rng>) -> String {
    let Some(rng) = rng else { return text };
    text.truncate(text.len() - rng.usize(1..80));
    if rng.bool() {
        text.truncate(text.rfind('\n').unwrap() + 1);
    }
    text
}

fn check(url: fn(&Site, &Server) -> String, settings: &str, publish: Publish) {
    for seed in 0..SEEDS {
        let (site, server) = (Site::new(), Server::http());
        let mut rng = Rng::with_seed(seed);
        let mut catalogue = Catalogue::new();
        publish(&site, &server, &catalogue, None);
        let app = Clocked::start(&site, &url(&site, &server), settings);
        for round in 0..ROUNDS {
            let before = catalogue.prices();
            catalogue.change(&mut rng);
            let after = catalogue.prices();
            let scan = |seconds| {
                app.scan_after(seconds);
                let told = app.prices();
                for key in before.keys().filter(|key| after.contains_key(*key)) {
                    assert!(told.contains_key(key), "seed {seed}, round {round}: {key} was removed");
                }
                for (key, price) in &told {
                    let is_real = [&before, &after].iter().any(|prices| prices.get(key) == Some(price));
                    assert!(is_real, "seed {seed}, round {round}: {key} never cost {price}");
                }
            };
            for seconds in [3600, 20, 20].into_iter().take(rng.usize(..=3)) {
                publish(&site, &server, &catalogue, Some(&mut rng));
                scan(seconds);
            }
            publish(&site, &server, &catalogue, None);
            scan(61);
            scan(61);
            assert_eq!(app.prices(), after, "seed {seed}, round {round}");
        }
    }
}

fn at_server(_: &Site, server: &Server) -> String {
    server.url("/p")
}

#[test]
fn bodies_that_are_cut() {
    check(at_server, "", |_, server, catalogue, rng| {
        server.reply("/p", Reply::ok(cut(catalogue.csv(|_| true), rng)).until_close());
    });
    check(at_server, "", |_, server, catalogue, rng| {
        server.reply("/p", Reply::ok(cut(catalogue.lines(), rng)).chunked());
    });
}

#[test]
fn a_file_that_is_still_being_written() {
    let url = |site: &Site, _: &Server| site.path("shop.csv").display().to_string();
    check(url, "", |site, _, catalogue, rng| {
        fs::write(site.path("shop.csv"), cut(catalogue.csv(|_| true), rng)).unwrap();
        // The scans' clock runs ahead by hours, and the file must be new to each of them.
        let file = fs::File::options().write(true).open(site.path("shop.csv")).unwrap();
        file.set_modified(UNIX_EPOCH + clocked::now().since(Time(0)) + Duration::from_secs(3600)).unwrap();
    });
}

#[test]
fn a_file_that_is_missing_from_its_set() {
    let url = |site: &Site, _: &Server| site.path("").display().to_string();
    check(url, "files = 'part-*'", |site, _, catalogue, rng| {
        for file in 0..FILES {
            site.write(&format!("part-{file}.csv"), catalogue.csv(|id| id % FILES == file));
        }
        if let Some(rng) = rng {
            let name = format!("part-{}.csv", rng.usize(..FILES));
            fs::rename(site.path(&name), site.path("part-next.csv.part")).unwrap();
        }
    });
}

fn publish_pages(_: &Site, server: &Server, catalogue: &Catalogue, rng: Option<&mut Rng>) {
    let records = catalogue.records();
    let mut pages: Vec<_> = records.chunks(PAGE_SIZE).map(<[Value]>::to_vec).collect();
    let mut total = records.len();
    if let Some(rng) = rng {
        let at = rng.usize(1..pages.len());
        match rng.u8(..7) {
            0 => pages.truncate(at),
            1 => pages[at].clear(),
            2 => drop(pages[at].pop()),
            3 => pages[at] = pages[at - 1].clone(),
            4 => pages[at][0] = pages[at - 1][PAGE_SIZE - 1].clone(),
            5 => total = at * PAGE_SIZE,
            _ => total += rng.usize(1..30),
        }
    }
    server.handle("/p", move |request| {
        let number: usize = request.param("page").map_or(1, |number| number.parse().unwrap());
        let next = (number < pages.len()).then(|| format!("?page={}", number + 1));
        let products = pages.get(number - 1).cloned().unwrap_or_default();
        Reply::ok(json!({"total": total, "next": next, "products": products}).to_string())
    });
}

#[test]
fn linked_pages_that_end_early_repeat_or_lie() {
    check(at_server, "", publish_pages);
}

#[test]
fn counted_pages_that_end_early_repeat_or_lie() {
    check(at_server, "pages = { param = 'page' }", publish_pages);
}
