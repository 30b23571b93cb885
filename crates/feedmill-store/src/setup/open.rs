//! Opening a database, either to look at it or to change it.

use std::sync::Arc;

use feedmill_model::random;

use super::upgrade;
use crate::db::migrations::{self, Schema};
use crate::db::postgres::{Pool, Server};
use crate::db::{Connection, Engine, Location, Pools, Row, TransactionMode, sql, sqlite};
use crate::error::{Result, database_error};
use crate::store::{Shared, Store};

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
                Schema::Current => stored_identity(&mut db).await?,
            };
            identity.map(|identity| store(&pools, location, &identity)).transpose()
        };
        at(location, close_on_error(&pools, looking).await)
    }

    /// Checks that the user of a PostgreSQL URL may create Feedmill's tables, without creating any.
    pub async fn check_may_create_tables(url: &str) -> Result<()> {
        let pools = postgres_pools(url)?;
        let select = "SELECT 1 WHERE COALESCE(
                            (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = 'feedmill'),
                            has_database_privilege(current_database(), 'CREATE'))";
        let allowed = async { pools.read().await?.native(select).await }.await;
        pools.close().await;
        allowed?.pop().map(drop).ok_or_else(|| {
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
    Pool::new(Server::new(url)?).map(|pool| Pools::new(Engine::Postgres(pool)))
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
    if let Some(identity) = stored_identity(db).await? {
        return Ok(identity);
    }
    let insert = sql!(
        "INSERT INTO meta (one, database_id, seed, defaults, syncs, version_floor) VALUES (1, ?, ?, '{}', 0, 0)
         RETURNING database_id, seed"
    );
    db.one(insert.bind(format!("{:016x}", random() as u64)).bind(random() as u64)).await
}

async fn stored_identity(db: &mut Connection) -> Result<Option<Row>> {
    db.optional(sql!("SELECT database_id, seed FROM meta")).await
}

fn store(pools: &Pools, location: &Location, identity: &Row) -> Result<Store> {
    Ok(Store(Arc::new(Shared {
        pools: pools.clone(),
        location: location.clone(),
        database_id: identity.get("database_id")?,
        seed: identity.count("seed")?,
        outdated: Arc::default(),
        checks: Arc::default(),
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
