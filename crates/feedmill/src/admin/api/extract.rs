//! The extractors of the routes. Each yields its rejection as a value, so that it becomes an error of the usual shape.

use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use feedmill_model::Principal;

use crate::daemon::Daemon;

pub type DaemonState = State<Arc<Daemon>>;
pub type Sender = Extension<Principal>;
pub type IdResult = Result<Path<String>, PathRejection>;
pub type QueryResult<T> = Result<Query<T>, QueryRejection>;
pub type BodyResult = Result<Bytes, BytesRejection>;
