//! A PostgreSQL behind one address, which can move to a replica.

use feedmill_testkit::{Postgres, Proxy};

pub struct Database {
    /// The daemons' URL, which leads through the proxy.
    pub url: String,
    pub proxy: Proxy,
    pub server: Postgres,
}

impl Database {
    pub fn start() -> Database {
        let server = Postgres::start();
        let proxy = Proxy::to(server.port());
        Database { url: proxy.url_for(&server.create_database()), proxy, server }
    }

    /// Crashes the primary, and points the address at `replica`, which is still read-only.
    pub fn move_to(&mut self, replica: Postgres) {
        self.server.stop();
        self.proxy.point_at(replica.port());
        self.server = replica;
    }
}
