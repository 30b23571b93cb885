//! Opening a database, either to look at it or to change it.

use std::sync::Arc;

use feedmill_model::random;

use crate::error::{Result, database_error};
use crate::migrations::{self, Schema};
use crate::postgres::{Pool, Server};
use crate::sql::{Connection, Pools, Row, TransactionMode, sql};
use crate::store::Shared;
use crate::{Location, Store, sqlite, upgrade};

const SELECT_IDENTITY: &str = "SELECT database_id, seed FROM meta";

impl Store {
    /// Opens the database for a command that writes. It creates a missing one, and migrates an older one.
    ///
    /// Fails with `database_older` if an older node is alive, after waiting for any that may have been killed.
    pub async fn open(location: &Location) -> Result<Store> {
        let opening = async {
            let pools = match location {
                Location::Sqlite(path) => sqlite::open_for_writing(location, path).await?,
                Location::Postgres(url) => postgres_pools(url.expose())?,
            };
            let store = close_on_error(&pools, prepare(&pools, location)).await?;
            // Only now is the file known to be a database, and not one that was named by mistake.
            if let Location::Sqlite(path) = location {
                sqlite::make_private(path)?;
            }
            Ok(store)
        };
        at(location, opening.await)
    }

    /// Like [`open`](Self::open), but returns `None` instead of creating a database.
    pub async fn open_existing_to_change(location: &Location) -> Result<Option<Store>> {
        let Some(pools) = at(location, existing_pools(location))? else { return Ok(None) };
        let schema = async { Schema::read(&mut pools.read().await?).await }.await;
        pools.close().await;
        match at(location, schema)? {
            Schema::Missing => Ok(None),
            Schema::Older(_) | Schema::Current => Store::open(location).await.map(Some),
        }
    }

    /// Opens the database for a command that only looks, or returns `None` if there is none. It creates, migrates
    /// and writes nothing, so an older database fails with `database_older`.
    pub async fn open_existing(location: &Location) -> Result<Option<Store>> {
        let Some(pools) = at(location, existing_pools(location))? else { return Ok(None) };
        let looking = async {
            let mut db = pools.read().await?;
            let identity = match Schema::read(&mut db).await? {
                Schema::Missing => None,
                Schema::Older(version) => return Err(migrations::older(version)),
                Schema::Current => db.optional(sql(SELECT_IDENTITY)).await?,
            };
            identity.map(|identity| store(&pools, location, &identity)).transpose()
        };
        at(location, close_on_error(&pools, looking).await)
    }

    /// Checks that the user of a PostgreSQL URL may create Feedmill's tables, without creating any.
    pub async fn check_may_create_tables(url: &str) -> Result<()> {
        let pools = postgres_pools(url)?;
        let select = sql("SELECT 1 WHERE COALESCE(
                            (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = 'feedmill'),
                            has_database_privilege(current_database(), 'CREATE'))");
        let allowed = async { pools.read().await?.optional(select).await }.await;
        pools.close().await;
        allowed?.map(drop).ok_or_else(|| {
            database_error("this user may not create Feedmill's tables")
                .hint("grant it CREATE on the database, or make it the owner of a schema `feedmill`")
        })
    }
}

/// Pools that have not connected yet, or `None` if there is no SQLite file.
fn existing_pools(location: &Location) -> Result<Option<Pools>> {
    match location {
        Location::Sqlite(path) => Ok(path.exists().then(|| sqlite::open_as_it_is(path))),
        Location::Postgres(url) => postgres_pools(url.expose()).map(Some),
    }
}

fn postgres_pools(url: &str) -> Result<Pools> {
    Pool::new(Server::new(url)?).map(Pools::Postgres)
}

/// Brings the schema up to date, and gives a new database its identity.
async fn prepare(pools: &Pools, location: &Location) -> Result<Store> {
    let mut older_nodes = upgrade::OlderNodes::default();
    loop {
        let mut db = pools.begin(TransactionMode::DurableWrite).await?;
        let Some(blocked) = upgrade::migrate(&mut db, location).await? else {
            let identity = identity(&mut db).await?;
            db.commit().await?;
            return store(pools, location, &identity);
        };
        drop(db);
        older_nodes.wait(blocked).await?;
    }
}

async fn identity(db: &mut Connection) -> Result<Row> {
    if let Some(identity) = db.optional(sql(SELECT_IDENTITY)).await? {
        return Ok(identity);
    }
    let insert = sql(
        "INSERT INTO meta (one, database_id, seed, defaults, sink, last_seq, syncs, version_floor, profiles)
             VALUES (1, ?, ?, '{}', NULL, 0, 0, 0, '{}')",
    );
    db.run(insert.bind(format!("{:016x}", random() as u64)).bind(random() as u64)).await?;
    db.one(sql(SELECT_IDENTITY)).await
}

fn store(pools: &Pools, location: &Location, identity: &Row) -> Result<Store> {
    Ok(Store(Arc::new(Shared {
        pools: pools.clone(),
        location: location.clone(),
        database_id: identity.get("database_id")?,
        seed: identity.count("seed")?,
        outdated: Arc::default(),
    })))
}

/// SQLite removes its side files only when its last connection is closed.
async fn close_on_error<T>(pools: &Pools, work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = work.await;
    if result.is_err() {
        pools.close().await;
    }
    result
}

fn at<T>(location: &Location, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.at(location.to_string()))
}
