//! Polls URLs with one shared reqwest client and keeps no state, which is the least that a poll can cost.
//!
//! Usage: `reqwest-poll CA_FILE ETAG URL...`. It runs until it is stopped, or until a reply is not a 304.

use std::error::Error;

use reqwest::{Certificate, Client, StatusCode};
use tokio::task::JoinSet;

/// As many as Feedmill allows by default.
const PER_HOST: usize = 8;

type Fault = Box<dyn Error + Send + Sync>;

// One thread spends the least CPU on each poll.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Fault> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [ca_file, etag, urls @ ..] = &args[..] else { return Err("usage: CA_FILE ETAG URL...".into()) };
    let root = Certificate::from_pem(&std::fs::read(ca_file)?)?;
    #[expect(clippy::disallowed_methods, reason = "the peer must share no code with Feedmill")]
    let client = Client::builder().no_proxy().tls_certs_merge([root]).build()?;
    let mut pollers = JoinSet::new();
    for url in urls.iter().flat_map(|url| [url; PER_HOST]) {
        pollers.spawn(poll(client.clone(), url.clone(), etag.clone()));
    }
    pollers.join_next().await.ok_or("no URL was given")??
}

async fn poll(client: Client, url: String, etag: String) -> Result<(), Fault> {
    loop {
        let status = client.get(&url).header("If-None-Match", &etag).send().await?.status();
        if status != StatusCode::NOT_MODIFIED {
            return Err(format!("{url} answered {status}").into());
        }
    }
}
