//! The API's tokens, of which only hashes are stored.

use feedmill_model::{Code, Error, Principal, Role, Secret, Time, random};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::audit::Audited;
use super::handle::Access;
use crate::db::{Row, sql};
use crate::edits::Transaction;
use crate::error::{Result, corrupt_state};

/// A token without its secret.
#[derive(Clone, Debug, Serialize)]
pub struct Token {
    /// The name by which the audit log knows its holder.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// The one feed of the role `upload`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
    /// When it was made.
    pub created_at: Time,
}

/// The SHA-256 hash of a token's secret. The secret has 256 random bits, so a quick hash without a salt is enough.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TokenHash([u8; 32]);

impl TokenHash {
    /// The hash of the text that a client has sent.
    pub fn of(secret: &str) -> TokenHash {
        TokenHash(Sha256::digest(secret).into())
    }
}

impl Token {
    fn from_row(row: &Row) -> Result<Token> {
        Ok(Token {
            name: row.get("name")?,
            role: row.get::<&str>("role")?.parse().map_err(corrupt_state)?,
            feed: row.get("feed_id")?,
            created_at: Time(row.get("created_at")?),
        })
    }
}

impl Access<'_> {
    /// The token whose secret has this hash.
    pub async fn token(self, hash: TokenHash) -> Result<Option<Token>> {
        let select = sql!("SELECT * FROM tokens WHERE hash = ?").bind(hash.0.to_vec());
        self.0.read().await?.optional(select).await?.as_ref().map(Token::from_row).transpose()
    }

    /// Every token, by name.
    pub async fn tokens(self) -> Result<Vec<Token>> {
        let rows = self.0.read().await?.all(sql!("SELECT * FROM tokens ORDER BY name")).await?;
        rows.iter().map(Token::from_row).collect()
    }
}

impl Transaction {
    /// Stores a new token, and returns its secret.
    pub async fn add_token(&mut self, token: &Token, by: &Principal) -> Result<Secret> {
        // The prefix lets people and secret scanners tell what the text is.
        let secret = format!("fm_{:032x}{:032x}", random(), random());
        let insert = sql!(
            "INSERT INTO tokens (name, hash, role, feed_id, created_at) VALUES (?, ?, ?, ?, ?)
                          ON CONFLICT (name) DO NOTHING RETURNING no"
        );
        let insert = insert.bind(token.name.as_str()).bind(TokenHash::of(&secret).0.to_vec());
        let insert = insert.bind(token.role.as_str()).bind(token.feed.as_deref()).bind(token.created_at);
        if self.db.optional(insert).await?.is_none() {
            return Err(Error::new(
                Code::NotAllowed,
                format!("a token already has the name `{}`", token.name),
            )
            .hint("choose another name, or remove that token first"));
        }
        let after = json!({ "name": token.name, "role": token.role });
        let added = Audited { after, ..Audited::new("add_token", token.feed.as_deref()) };
        self.audit(added, by, token.created_at).await?;
        Ok(secret.into())
    }

    /// Deletes the token with this name.
    pub async fn remove_token(&mut self, name: &str, by: &Principal, now: Time) -> Result<()> {
        let delete = sql!("DELETE FROM tokens WHERE name = ? RETURNING *").bind(name);
        let Some(row) = self.db.optional(delete).await? else {
            return Err(Error::new(Code::BadCommand, format!("no token has the name `{name}`"))
                .hint("`feedmill tokens list` shows them; the token `config` is `token` under [admin]"));
        };
        let before = json!({ "name": name, "role": row.get::<&str>("role")? });
        self.audit(Audited { before, ..Audited::new("remove_token", row.get("feed_id")?) }, by, now).await
    }
}
