//! The processes that share a database, and what each of them holds: leader roles, shards and claims.

mod claims;
mod liveness;
mod node;
mod roles;
mod shards;

pub use self::claims::{Busy, Claims, Delay};
pub(crate) use self::liveness::{LiveNode, Liveness, live_nodes};
pub use self::node::Node;
pub(crate) use self::node::remove_all;
pub use self::roles::{LeaderRole, Roles};
pub(crate) use self::shards::unowned_shards;
pub use self::shards::{ShardSet, Shards, Share};
