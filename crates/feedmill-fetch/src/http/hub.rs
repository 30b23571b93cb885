//! Posts a form to a WebSub hub. A feed has named it, so each hop passes the address policy.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use feedmill_model::{Code, Error};
use http::header::{CONTENT_TYPE, HeaderValue};
use url::form_urlencoded::Serializer;

use super::deadline::Deadline;
use super::download::HttpTransport;
use super::hop::Hop;
use super::redirects::Redirects;
use super::status::is_redirect;
use crate::session::CookieJar;
use crate::source::http::{HttpSpec, parse_url};

/// Some hubs verify a subscription before they answer.
const TIMEOUT: Duration = Duration::from_secs(30);

impl HttpTransport {
    pub async fn post_to_hub(&self, hub: &str, fields: &[(&str, &str)]) -> Result<(), Error> {
        let form = Bytes::from(Serializer::new(String::new()).extend_pairs(fields).finish());
        let deadline = Deadline::after(TIMEOUT);
        let mut redirects = Redirects::starting_at(Cow::Owned(parse_url(&hub.into())?));
        loop {
            let headers = vec![(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"))];
            let spec = &HttpSpec::plain(redirects.url.clone().into_owned(), headers, None);
            let cookies = &CookieJar::default();
            let hop = Hop {
                url: &spec.url,
                spec,
                typed: false,
                token: None,
                cookies,
                validators: None,
                post_data: Some(&form),
            };
            let response = self.sender.send(&hop, &deadline).await?.response;
            match response.status() {
                status if status.is_success() => return Ok(()),
                status if is_redirect(status) => redirects.follow(status, response.headers())?,
                status => {
                    let error = Error::new(Code::HttpStatus, format!("the hub answered {status}"));
                    return Err(error
                        .with_status(status.as_u16())
                        .hint("check that it can reach `url` under [websub]"));
                }
            }
        }
    }
}
