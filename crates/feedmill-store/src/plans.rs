//! Checks the plan of every statement on both databases: none may read a table whole that grows with the feeds.

use std::collections::HashSet;

use feedmill_testkit::Postgres;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};

use crate::db::Sql;
use crate::db::postgres::SETTINGS;
use crate::{Location, Store};

/// The tables whose size does not depend on the number of feeds.
const SMALL: [&str; 8] =
    ["meta", "nodes", "roles", "shards", "claims", "queues", "tokens", "_sqlx_migrations"];

fn statements() -> impl Iterator<Item = &'static Sql> {
    let all = Vec::from_iter(inventory::iter::<&'static Sql>.into_iter().copied());
    assert!(all.len() > 100, "{}", all.len());
    all.into_iter()
}

fn check(faults: Vec<(&Sql, String)>) {
    let faults = faults.iter().filter(|(sql, _)| !sql.text.contains("/* whole */"));
    let faults = Vec::from_iter(faults.map(|(sql, step)| format!("{step}, in\n    {}", sql.text)));
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    Store::open(&Location::Sqlite(path.clone())).await.unwrap();
    let mut db = SqliteConnection::connect(path.to_str().unwrap()).await.unwrap();
    let mut names = async |text: &'static str| -> HashSet<String> {
        sqlx::query_scalar(text).fetch_all(&mut db).await.unwrap().into_iter().collect()
    };
    let tables = names("SELECT name FROM sqlite_master WHERE type = 'table'").await;
    let partial = names("SELECT name FROM sqlite_master WHERE type = 'index' AND sql LIKE '% WHERE %'").await;
    let mut faults = Vec::new();
    for sql in statements() {
        for size in [0, 3] {
            let explain = AssertSqlSafe(format!("EXPLAIN QUERY PLAN {}", sql.sqlite(size)));
            let steps = sqlx::raw_sql(explain).fetch_all(&mut db).await;
            for step in steps.unwrap_or_else(|error| panic!("{error}: {}", sql.text)) {
                let step: String = step.get("detail");
                let words = Vec::from_iter(step.split(' '));
                let is_large =
                    words.get(1).is_some_and(|name| tables.contains(*name) && !SMALL.contains(name));
                let is_scan = words[0] == "SCAN" && !words.iter().any(|word| partial.contains(*word));
                if is_large && (is_scan || step.contains("AUTOMATIC")) {
                    faults.push((sql, step));
                }
            }
        }
    }
    check(faults);
}

#[tokio::test]
async fn on_postgres() {
    let server = Postgres::start();
    let url = server.create_database();
    Store::open(&Location::Postgres(url.clone().into())).await.unwrap();
    let mut db = PgConnection::connect(&url).await.unwrap();
    let setup = format!("{SETTINGS}; SET plan_cache_mode = force_generic_plan");
    sqlx::raw_sql(AssertSqlSafe(setup)).execute(&mut db).await.unwrap();
    let partial = "SELECT CAST(indexname AS TEXT) FROM pg_indexes WHERE indexdef LIKE '% WHERE %'";
    let partial: Vec<String> = sqlx::query_scalar(partial).fetch_all(&mut db).await.unwrap();
    let mut faults = Vec::new();
    for sql in statements() {
        let text = sql.postgres();
        let values = match text.matches('$').count() {
            0 => String::new(),
            count => format!("({})", vec!["NULL"; count].join(",")),
        };
        let explain =
            format!("DEALLOCATE ALL; PREPARE it AS {text}; EXPLAIN (FORMAT JSON) EXECUTE it{values}");
        let rows = sqlx::raw_sql(AssertSqlSafe(explain)).fetch_all(&mut db).await;
        let plan: String = rows.unwrap_or_else(|error| panic!("{error}: {text}"))[0].get_unchecked(0);
        let mut steps = vec![serde_json::from_str::<Value>(&plan).unwrap()[0]["Plan"].take()];
        while let Some(mut step) = steps.pop() {
            steps.extend(step["Plans"].take().as_array().into_iter().flatten().cloned());
            let name = |field: &str| step[field].as_str().unwrap_or_default();
            let index = name("Index Name");
            let is_small = SMALL.iter().any(|it| *it == name("Relation Name") || index.starts_with(it));
            let walks_index =
                !index.is_empty() && step["Index Cond"].is_null() && !partial.iter().any(|it| it == index);
            // Requests are read a page at a time, while a window may have one for every feed.
            let sorts_requests = name("Node Type") == "Sort" && text.contains("ORDER BY requests.no LIMIT");
            if !is_small && (name("Node Type") == "Seq Scan" || walks_index || sorts_requests) {
                faults.push((sql, format!("{} of {} {index}", name("Node Type"), name("Relation Name"))));
            }
        }
    }
    check(faults);
}
