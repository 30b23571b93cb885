//! Signs and sends the requests of one scan to its bucket.

use std::time::Duration;

use feedmill_model::{Clock, Code, Error};
use feedmill_spool::Ending;
use jiff::Timestamp;
use rusty_s3::{Credentials, S3Action};

use crate::http::download::HttpTransport;
use crate::source::http::HttpSpec;
use crate::source::s3::S3Spec;
use crate::{Download, FetchError, Request, SourceSpec, Transport, Validators};

/// How long a signed URL works. It allows for a clock that is behind, and for a wait for disk space.
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Client<'a> {
    pub http: &'a HttpTransport,
    pub spec: &'a S3Spec,
    pub credentials: Option<Credentials>,
    pub request: Request<'a>,
    pub clock: Clock,
}

impl Client<'_> {
    pub fn sign<'a>(&self, action: &impl S3Action<'a>) -> HttpSpec {
        let now = Timestamp::from_millisecond(self.clock.now().0).unwrap_or_default();
        HttpSpec::plain(action.sign_with_time(SIGNATURE_LIFETIME, &now), Vec::new(), self.spec.proxy.clone())
    }

    /// Downloads an object, unless it still has this `ETag`.
    pub async fn get(&self, key: &str, etag: Option<&str>) -> Result<Download, FetchError> {
        let SourceSpec { timeout, max_size, .. } = *self.request.source;
        let spec = self.sign(&self.spec.bucket.get_object(self.credentials.as_ref(), key));
        let source = &SourceSpec::of_request(spec, timeout, max_size);
        // Only the `ETag` is sent. `Last-Modified` has whole seconds, and would miss two uploads in the same second.
        let validators = &Validators { etag: etag.map(Into::into), ..Validators::default() };
        let download =
            self.http.fetch(Request { source, validators, moved_to: None, ..self.request }).await?;
        let mut body = download.body;
        for part in body.iter_mut() {
            // An object appears only once it is whole. The signed URL must not get into the feed's links.
            (part.paging.ending, part.paging.base) = (Ending::Sure, None);
        }
        let validators = Validators { etag: download.validators.etag, ..Validators::default() };
        Ok(Download { body, validators, ..Download::default() })
    }

    /// Gives an error of HTTP the place and the hint that it has for a bucket.
    pub fn explain(&self, FetchError { error, retry_after }: FetchError) -> FetchError {
        let error = match (error.http_status, self.credentials.is_some()) {
            (Some(status @ (301 | 400)), _) => {
                Error::new(Code::HttpStatus, format!("the store answered {status}, as it does for the wrong region"))
                    .with_status(status)
                    .hint("set the bucket's region, as in s3 = { region = \"eu-west-1\" }")
            }
            (Some(401 | 403), true) => error.hint(
                "check the access key, its secret and this machine's clock; a key that may not list gets this for a missing object too",
            ),
            (Some(401 | 403), false) => error.hint(
                "set `username` and `password` to an access key and its secret; only a feed of the config file may use the machine's own",
            ),
            (Some(404), _) => error.hint("check the bucket and the key in `url`, and `endpoint` in `s3`"),
            _ => error,
        };
        FetchError { error: error.at(self.request.source.url.to_string()), retry_after }
    }
}
