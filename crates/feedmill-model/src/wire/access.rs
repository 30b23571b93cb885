//! Who sends a command or a request, and what they may do.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Error};

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads everything but the tokens.
    View,
    /// Also scans, pauses and decides about holds.
    Operate,
    /// Does everything.
    Admin,
    /// Belongs to one feed's publisher.
    Upload,
}

/// What a request or a command needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Any token will do.
    SignIn,
    /// Reading one feed's status or problems.
    ReadStatus,
    /// Uploading one feed's content.
    Upload,
    /// Reading anything else but the tokens.
    Read,
    /// Scanning, pausing, resuming and deciding about holds.
    Operate,
    /// Changing or trying settings, and all else.
    Administer,
}

/// The way by which a command came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// The HTTP API, which the console uses too.
    Api,
    /// A list in Redis.
    Redis,
    /// The command line.
    Cli,
    /// `feedmill feeds import`.
    Import,
    /// The config file, at a start or a reload.
    Reload,
}

/// The sender of a command or a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    /// The token's name, the system user, or whom a command from Redis names as its `actor`.
    pub actor: Option<String>,
    /// How it reached Feedmill.
    pub via: Via,
    /// What it may do.
    pub role: Role,
    /// The one feed of the role `upload`.
    pub feed: Option<String>,
}

impl Principal {
    /// Somebody who needs no token, since they can write to the database, the config file or Redis.
    pub fn admin(via: Via, actor: Option<String>) -> Principal {
        Principal { actor, via, role: Role::Admin, feed: None }
    }

    /// Fails unless the principal has the permission. `feed` is the feed that the request is about, if it names one.
    pub fn authorize(&self, permission: Permission, feed: Option<&str>) -> Result<(), Error> {
        let needed = match permission {
            Permission::SignIn => return Ok(()),
            Permission::ReadStatus | Permission::Upload
                if self.role == Role::Upload && feed.is_some() && feed == self.feed.as_deref() =>
            {
                return Ok(());
            }
            Permission::ReadStatus | Permission::Read => Role::View,
            Permission::Operate => Role::Operate,
            Permission::Upload | Permission::Administer => Role::Admin,
        };
        if permission == Permission::Upload && self.role != Role::Admin {
            return Err(Error::new(Code::NotAllowed, "this token may not upload to this feed")
                .hint("use one that was made with `feedmill tokens add NAME --role upload --feed ID`"));
        }
        if self.role == needed
            || self.role == Role::Admin
            || (self.role, needed) == (Role::Operate, Role::View)
        {
            return Ok(());
        }
        Err(Error::new(Code::NotAllowed, format!("a token with the role `{}` may not do this", self.role))
            .hint(format!("use one that was made with `feedmill tokens add NAME --role {needed}`")))
    }
}

impl Role {
    /// Every role.
    pub const ALL: [Role; 4] = [Role::View, Role::Operate, Role::Admin, Role::Upload];

    /// The role's name.
    pub fn as_str(self) -> &'static str {
        match self {
            Role::View => "view",
            Role::Operate => "operate",
            Role::Admin => "admin",
            Role::Upload => "upload",
        }
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(name: &str) -> Result<Role, Error> {
        let unknown =
            || Error::new(Code::BadCommand, "unknown role").hint("use view, operate, admin or upload");
        Role::ALL.into_iter().find(|role| role.as_str() == name).ok_or_else(unknown)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Via {
    /// The name that the audit log has for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Via::Api => "api",
            Via::Redis => "redis",
            Via::Cli => "cli",
            Via::Import => "import",
            Via::Reload => "reload",
        }
    }

    /// Whether the sender may have no access to the daemon's machine, and so must not get any through a feed.
    pub fn is_remote(self) -> bool {
        matches!(self, Via::Api | Via::Redis)
    }
}
