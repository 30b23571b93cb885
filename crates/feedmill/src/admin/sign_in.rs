//! Finds whose token a request has.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_model::{Error, Principal, Via};
use feedmill_store::{Store, Token, TokenHash};
use tokio::time::Instant;

use super::probes::within_timeout;
use crate::config::AdminConfig;

/// The name of the token that is set under `[admin]`.
pub const CONFIG_TOKEN: &str = "config";

/// How long a token is taken without asking the database again, and so how long a removed one may still work.
const TRUSTED_FOR: Duration = Duration::from_secs(2);

pub struct SignIn {
    /// Hashes are compared in place of tokens, so the time that it takes tells nothing about a token.
    config_token: Option<TokenHash>,
    /// Whether the metrics need no token.
    pub has_open_metrics: bool,
    store: Store,
    /// Only tokens that exist are kept, so wrong ones cannot fill it.
    seen: Mutex<HashMap<TokenHash, (Principal, Instant)>>,
}

impl SignIn {
    pub fn new(config: &AdminConfig, store: Store) -> SignIn {
        SignIn {
            config_token: config.token.as_ref().map(|token| TokenHash::of(token.expose())),
            has_open_metrics: config.token.is_none() && config.listen.is_some_and(|it| it.ip().is_loopback()),
            store,
            seen: Mutex::default(),
        }
    }

    /// The holder of a token, or `None` if there is no such token.
    pub async fn holder(&self, token: TokenHash) -> Result<Option<Principal>, Error> {
        if self.config_token == Some(token) {
            return Ok(Some(Principal::admin(Via::Api, Some(CONFIG_TOKEN.to_owned()))));
        }
        if let Some((holder, _)) = self.seen().get(&token).filter(|(_, at)| at.elapsed() < TRUSTED_FOR) {
            return Ok(Some(holder.clone()));
        }
        let asked_at = Instant::now();
        let found = within_timeout(self.store.access().token(token)).await?;
        let holder = found.map(|Token { name, role, feed, .. }| Principal {
            actor: Some(name),
            via: Via::Api,
            role,
            feed,
        });
        match &holder {
            Some(holder) => self.seen().insert(token, (holder.clone(), asked_at)),
            None => self.seen().remove(&token),
        };
        Ok(holder)
    }

    /// Who held the token when the database last answered.
    pub fn last_holder(&self, token: TokenHash) -> Option<Principal> {
        self.seen().get(&token).map(|(holder, _)| holder.clone())
    }

    fn seen(&self) -> MutexGuard<'_, HashMap<TokenHash, (Principal, Instant)>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
