//! Copying a whole database into an empty one, which is how a node moves from SQLite to PostgreSQL.

use feedmill_model::{Code, Error};

use crate::cluster;
use crate::db::{Connection, Kind, Row, Sql, Statement, TransactionMode, Value, sql};
use crate::error::Result;
use crate::store::Store;

/// Each table that is copied, with its primary key and how many rows are read at once.
const TABLES: [(&str, &[&str], u64); 24] = [
    ("meta", &["one"], 1),
    ("queues", &["name"], 512),
    ("feeds", &["no"], 512),
    ("checks", &["feed"], 4096),
    ("search", &["id"], 4096),
    ("problems", &["feed"], 16),
    ("blocks", &["feed", "id"], 64),
    ("payloads", &["feed", "id"], 64),
    ("outbox", &["no"], 512),
    ("history", &["feed", "slot"], 512),
    ("supplements", &["feed"], 4096),
    ("merge_inputs", &["no"], 512),
    ("overrides", &["feed", "record_key"], 512),
    ("past_versions", &["feed", "version"], 512),
    ("pasts", &["feed"], 4096),
    ("uploads", &["no"], 512),
    ("upload_chunks", &["upload", "start"], 64),
    ("subscriptions", &["token"], 512),
    ("shows", &["guid_hash"], 4096),
    ("windows", &["no"], 512),
    ("requests", &["no"], 512),
    ("quarantine", &["no"], 64),
    ("tokens", &["no"], 512),
    ("audit", &["no"], 512),
];

impl Store {
    /// Copies the whole database to the empty `target` in one transaction, and returns the number of feeds.
    /// Fails if a node is using the source.
    ///
    /// The copy keeps the hash seed and the database's id, so the next scans report no false changes and
    /// delivery continues from the same sequence marker in Redis.
    pub async fn copy_to(&self, target: &Store) -> Result<u64> {
        let mut from = self.0.pools.begin(TransactionMode::Read).await?;
        if !cluster::live_nodes(&mut from, &self.0.location).await?.is_empty() {
            return Err(Error::new(Code::Busy, "another Feedmill is using the database")
                .hint("stop it first, or what it does from now on would be missing from the copy"));
        }
        let mut to = target.write_durably().await?;
        let used = sql!(
            "/* whole */ SELECT one FROM meta WHERE EXISTS (SELECT 1 FROM queues) OR EXISTS (SELECT 1 FROM feeds)
               OR EXISTS (SELECT 1 FROM outbox) OR EXISTS (SELECT 1 FROM nodes) OR EXISTS (SELECT 1 FROM audit)"
        );
        if to.optional(used).await?.is_some() {
            return Err(Error::new(Code::NotAllowed, "the target database is already in use")
                .hint("copy into an empty database"));
        }
        to.run(sql!("DELETE FROM meta")).await?;
        for (table, key, page) in TABLES {
            copy_table(&mut from, &mut to, table, key, page).await?;
        }
        continue_numbers(&mut to).await?;
        let count = to.one(sql!("/* whole */ SELECT COUNT(*) AS feeds FROM feeds")).await?.count("feeds")?;
        to.commit().await?;
        Ok(count)
    }
}

async fn copy_table(
    from: &mut Connection,
    to: &mut Connection,
    table: &str,
    key: &[&str],
    page: u64,
) -> Result<()> {
    let columns = columns(to, table).await?;
    let names = Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())).join(", ");
    let typed =
        Vec::from_iter(columns.iter().map(|(name, kind)| format!("{name}:{}", kind.name()))).join(" ");
    let order = key.join(", ");
    let marks = vec!["?"; key.len()].join(", ");
    let first = made(format!("SELECT {names} FROM {table} ORDER BY {order} LIMIT {page}"));
    let next = made(format!(
        "SELECT {names} FROM {table} WHERE ({order}) > ({marks}) ORDER BY {order} LIMIT {page}"
    ));
    let insert = made(format!("INSERT INTO {table} ({names}) SELECT * FROM {{rows {typed}}}"));

    let values =
        |row: &Row| columns.iter().map(|(name, kind)| row.value(name, *kind)).collect::<Result<Vec<_>>>();
    let mut select = Statement { sql: first, values: Vec::new() };
    loop {
        let rows = from.all(select).await?.iter().map(values).collect::<Result<Vec<Vec<Value>>>>()?;
        let Some(last) = rows.last() else { return Ok(()) };
        let place = |part: &&str| columns.iter().position(|(name, _)| name == part);
        select = Statement {
            sql: next,
            values: key.iter().filter_map(place).map(|at| last[at].clone()).collect(),
        };
        to.run_batched(Statement { sql: insert, values: Vec::new() }, rows).await?;
    }
}

/// A statement whose text comes from the catalogue. It is kept for the rest of the process, which makes one copy.
fn made(text: String) -> &'static Sql {
    Box::leak(Box::new(Sql::new(text.leak())))
}

async fn columns(db: &mut Connection, table: &str) -> Result<Vec<(String, Kind)>> {
    let select = match db.is_postgres() {
        true => {
            "SELECT CAST(table_name AS TEXT) AS of, CAST(column_name AS TEXT) AS name, upper(data_type) AS kind
             FROM information_schema.columns WHERE table_schema = 'feedmill'"
        }
        false => {
            "SELECT tables.name AS of, columns.name, columns.type AS kind
             FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'"
        }
    };
    let column = |row: &Row| {
        let kind = match row.get("kind")? {
            "INTEGER" | "BIGINT" => Kind::Integer,
            "TEXT" => Kind::Text,
            _ => Kind::Bytes,
        };
        Ok((row.get("name")?, kind))
    };
    db.native(select).await?.iter().filter(|row| row.get("of") == Ok(table)).map(column).collect()
}

/// Makes new rows get numbers above those of the copied ones.
async fn continue_numbers(db: &mut Connection) -> Result<()> {
    // Outbox rows and inputs can still refer to a removed feed, so its number must not be given to a new feed.
    let statements: &[&str] = match db.is_postgres() {
        true => &["SELECT setval('feeds_no_seq', GREATEST((SELECT MAX(no) FROM feeds), (SELECT MAX(feed) FROM outbox),
                                                    (SELECT MAX(supplement) FROM merge_inputs), 1)),
                     setval('outbox_no_seq', (SELECT COALESCE(MAX(no), 1) FROM outbox)),
                     setval('windows_no_seq', (SELECT COALESCE(MAX(no), 1) FROM windows)),
                     setval('merge_inputs_no_seq', (SELECT COALESCE(MAX(no), 1) FROM merge_inputs)),
                     setval('uploads_no_seq', (SELECT COALESCE(MAX(no), 1) FROM uploads)),
                     setval('tokens_no_seq', (SELECT COALESCE(MAX(no), 1) FROM tokens)),
                     setval('audit_no_seq', (SELECT COALESCE(MAX(no), 1) FROM audit)),
                     setval('quarantine_no_seq', (SELECT COALESCE(MAX(no), 1) FROM quarantine)),
                     setval('requests_no_seq', (SELECT COALESCE(MAX(no), 1) FROM requests))"],
        false => &[
            "DELETE FROM sqlite_sequence WHERE name = 'feeds'",
            "INSERT INTO sqlite_sequence
             SELECT 'feeds', COALESCE(MAX(no), 0)
             FROM (SELECT no FROM feeds UNION ALL SELECT feed FROM outbox UNION ALL SELECT supplement FROM merge_inputs)",
        ],
    };
    for text in statements {
        db.native(text).await?;
    }
    Ok(())
}
