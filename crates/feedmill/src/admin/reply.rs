//! Replies, and errors in the same shape as everywhere else.

use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use feedmill_model::{Code, Error};
use serde::Serialize;

const SEE_DOCS: &str = "docs/api.md describes each route";

pub type Reply = Result<Response, ApiError>;

pub fn json(value: &impl Serialize) -> Response {
    let mut body = serde_json::to_vec(value).expect("replies have only text keys");
    body.push(b'\n');
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

pub struct ApiError(StatusCode, Error);

impl ApiError {
    pub fn new(status: StatusCode, error: Error) -> ApiError {
        ApiError(status, error)
    }

    pub fn bad_request(cause: impl Into<String>) -> ApiError {
        ApiError::of_request(StatusCode::BAD_REQUEST, cause)
    }

    fn of_request(status: StatusCode, cause: impl Into<String>) -> ApiError {
        ApiError(status, Error::new(Code::BadCommand, cause).hint(SEE_DOCS))
    }
}

pub async fn no_route() -> ApiError {
    ApiError::of_request(StatusCode::NOT_FOUND, "there is no such route")
}

pub async fn no_method() -> ApiError {
    ApiError::of_request(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
}

impl From<Error> for ApiError {
    fn from(error: Error) -> ApiError {
        let status = match error.code {
            Code::UnknownFeed => StatusCode::NOT_FOUND,
            Code::NotAllowed => StatusCode::FORBIDDEN,
            Code::RekeyRequired | Code::Busy | Code::WrongSink => StatusCode::CONFLICT,
            Code::Database | Code::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
            Code::Internal | Code::CorruptState | Code::Spool => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        ApiError(status, error)
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for ApiError {
            fn from(rejection: $rejection) -> ApiError {
                ApiError::of_request(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

from_rejections!(BytesRejection, PathRejection, QueryRejection);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.0, json(&serde_json::json!({ "error": self.1 }))).into_response();
        if self.0 == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
