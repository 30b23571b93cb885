//! Random exports, decisions and restarts, against a model of what the app has and of what is held.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::app::rebuild;
use crate::harness::{POSTGRES, fetch_table, sink_table};

const KEYS: u32 = 60;

/// Each product's price.
type Products = BTreeMap<String, u64>;

#[test]
fn only_what_was_listed_is_released_on_sqlite() {
    follow_model("state.db", 1);
}

#[test]
fn only_what_was_listed_is_released_on_postgres() {
    follow_model(&POSTGRES.create_database(), 2);
}

/// An export that differs from what the app has in a few honest ways, and the keys in which it is plainly wrong.
fn next_export(told: &Products, step: u64, rng: &mut Rng) -> (Products, BTreeSet<String>) {
    let mut served = told.clone();
    for key in (0..KEYS).map(|key| format!("A{key}")) {
        let price = served.entry(key).or_insert(1000);
        *price += u64::from(rng.u8(..8) == 0);
    }
    let mut wrong: Vec<_> = told.keys().cloned().collect();
    rng.shuffle(&mut wrong);
    let fault = rng.u8(..4);
    wrong.truncate([0, 2, 25, 25][usize::from(fault)]);
    for key in &wrong {
        match (fault, served.get_mut(key).unwrap()) {
            // The step makes each value new, so that none is a change back.
            (1, price) => *price = if *price < 50_000 { 9_000_000 + step * 200 } else { 1200 + step * 5 },
            (2, price) => *price = if *price < 3000 { 9500 + step * 200 } else { 200 + step * 5 },
            _ => _ = served.remove(key),
        }
    }
    (served, wrong.into_iter().collect())
}

fn csv(products: &Products) -> String {
    let row = |(key, price): (&String, &u64)| format!("{key},Item,{price},EUR\n");
    "id,title,price,currency\n".to_owned() + &products.iter().map(row).collect::<String>()
}

fn follow_model(database: &str, seed: u64) {
    let (stack, mut rng) = (Stack::new(), Rng::with_seed(seed));
    let tables = fetch_table(&stack.server) + &sink_table(&stack.redis);
    stack.site.config(format!("database = '{database}'\n[defaults]\nevery = 'never'\n{tables}"));
    let mut admin = Admin::start(&stack.site);
    stack.send(json!({"op": "put", "feed": {"id": "shop", "url": stack.url("shop"), "shape": "product"}}));
    let (mut told, _) = next_export(&Products::new(), 0, &mut rng);
    stack.serve("shop", csv(&told));
    stack.scan("shop");
    let (mut served, mut versions, mut released) = (told.clone(), vec![0], BTreeSet::new());
    let list = |admin: &Admin| admin.get("/feeds/shop/held?limit=200");

    for step in 1..150 {
        let listed = list(&admin);
        let held = listed["changes"].as_array().unwrap();
        versions.push(listed["version"].as_i64().unwrap());
        let mut expected = told.clone();
        match rng.u8(..10) {
            0 => {
                admin.daemon.stop();
                admin = Admin::start(&stack.site);
                assert_eq!(list(&admin), listed);
            }
            1 => drop(stack.ask(json!({"op": "resync", "feed": "shop"}), "changes")),
            choice @ 2..6 => {
                let op = if choice == 2 { "reject" } else { "approve" };
                let version = versions[versions.len() - 1 - rng.usize(..3).min(versions.len() - 1)];
                let keys: Option<Vec<_>> = rng
                    .bool()
                    .then(|| (0..KEYS).step_by(rng.usize(1..4)).map(|key| format!("A{key}")).collect());
                admin
                    .call(
                        "POST",
                        &format!("/feeds/shop/{op}"),
                        &json!({"version": version, "keys": keys}).to_string(),
                    )
                    .is(202);
                admin.wait_for("shop", "/pending", 0);
                let is_chosen =
                    |it: &&Value| keys.as_ref().is_none_or(|keys| keys.contains(&text(&it["key"])));
                for change in held
                    .iter()
                    .filter(is_chosen)
                    .filter(|it| op == "approve" && it["version"].as_i64() <= Some(version))
                {
                    let key = text(&change["key"]);
                    released.insert(text(&change["hold"]));
                    _ = match served.get(&key) {
                        Some(product) => expected.insert(key, *product),
                        None => expected.remove(&key),
                    };
                }
            }
            _ => {
                let wrong;
                (served, wrong) = next_export(&told, step, &mut rng);
                stack.serve("shop", csv(&served));
                stack.scan("shop");
                let now = list(&admin);
                let held: BTreeSet<_> =
                    now["changes"].as_array().unwrap().iter().map(|it| text(&it["key"])).collect();
                assert!(held.is_superset(&wrong), "step {step} sent {:?}", wrong.difference(&held));
                expected = served.clone();
                for key in held {
                    assert_ne!(served.get(&key), told.get(&key), "step {step} holds no change");
                    _ = match told.get(&key) {
                        Some(product) => expected.insert(key, *product),
                        None => expected.remove(&key),
                    };
                }
            }
        }
        stack.settle();
        let prices = |(key, record): (String, Value)| (key, text(&record["price"]).parse().unwrap());
        told = rebuild(&stack.messages(), "shop").into_iter().map(prices).collect();
        assert_eq!(told, expected, "step {step}");
    }
    assert_eq!(Vec::from_iter(released), ["record", "removals", "scan"]);
    stack.assert_rebuilds("shop", told.len());
}
