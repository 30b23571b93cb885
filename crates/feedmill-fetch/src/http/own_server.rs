//! Requests that are not for a feed, but for a server of the operator's own, such as a collector of traces.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use feedmill_model::Error;
use http::{Request, Response};

use crate::FetchConfig;
use crate::http::clients::Clients;
use crate::net::failures;
use crate::net::network::Network;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// Sends requests with the trust store and name servers of `[fetch]`, but without its proxy and address policy.
pub struct OwnServerClient(Clients);

impl OwnServerClient {
    /// This does not connect.
    pub fn new(config: &FetchConfig) -> Result<OwnServerClient, Error> {
        Clients::new(config, Arc::new(Network::new(config)?), MAX_REPLY_BYTES as u32).map(OwnServerClient)
    }

    /// Returns the whole reply, whatever its status.
    pub async fn send(&self, request: Request<Bytes>, timeout: Duration) -> Result<Response<Bytes>, Error> {
        let reply = tokio::time::timeout(timeout, self.exchange(request)).await;
        reply.unwrap_or_else(|_| Err(failures::no_reply_within(timeout)))
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let request = reqwest::Request::try_from(request).map_err(failures::request)?;
        let client = self.0.for_own_server(request.url()).await?;
        let mut response = client.execute(request).await.map_err(failures::request)?;
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| failures::cut_short(body.len() as u64, None, Some(&error)))?
        {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(failures::cut_short(body.len() as u64, None, None));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response::from(response).map(|_| body.into()))
    }
}

/// Gets a short plain-HTTP reply from a server of the operator's own, such as the daemon's health probe, and
/// returns its status and text. It uses no proxy, no trust store and no address policy.
pub async fn get_text(url: &str, timeout: Duration) -> Result<(u16, String), Error> {
    let request = Request::get(url).body(Bytes::new()).map_err(|error| failures::unusable_url(&error))?;
    let reply = OwnServerClient::new(&FetchConfig::default())?.send(request, timeout).await?;
    Ok((reply.status().as_u16(), String::from_utf8_lossy(reply.body()).into_owned()))
}
