//! Requests that are not for a feed, but for a server of the operator's own, such as a collector of traces.

use std::time::Duration;

use feedmill_model::Error;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;

use crate::body::budget::DownloadBudget;
use crate::config::FetchConfig;
use crate::http::clients::Clients;
use crate::net::failures;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// Sends requests with the trust store and name servers of `[fetch]`, but without its proxy and address policy.
pub struct OwnServerClient(Clients);

impl OwnServerClient {
    /// This does not connect.
    pub fn new(config: &FetchConfig) -> Result<OwnServerClient, Error> {
        Clients::new(config, DownloadBudget::new(8 * MAX_REPLY_BYTES as u64, 1)).map(OwnServerClient)
    }

    /// Returns the whole reply, whatever its status.
    pub async fn send(&self, request: Request<Bytes>, timeout: Duration) -> Result<Response<Bytes>, Error> {
        let sending = async {
            let client = self.0.for_own_server(request.uri()).await?;
            let response =
                client.request(request.map(Full::new)).await.map_err(|error| failures::request(&error))?;
            let (head, body) = response.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES)
                .collect()
                .await
                .map_err(|_| failures::cut_short(0, None, None))?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        tokio::time::timeout(timeout, sending)
            .await
            .unwrap_or_else(|_| Err(failures::no_reply_within(timeout)))
    }
}
