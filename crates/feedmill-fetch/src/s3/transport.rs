//! Downloads an object, or a set of them that belong together.

use std::hash::{Hash, Hasher};

use feedmill_model::{Clock, FilePattern, clip};
use feedmill_spool::{BundleWriter, Part};
use futures_util::future::try_join_all;
use twox_hash::XxHash3_64;

use super::client::Client;
use super::credentials::MachineCredentials;
use super::listing::{Object, list};
use crate::body::spool::{Spooler, check_size};
use crate::files::names::was_rewritten;
use crate::http::download::HttpTransport;
use crate::source::s3::{Login, S3Spec};
use crate::{Download, FetchError, Request, Validators, errors};

/// How many objects of a set are downloaded at once. Each takes a round trip, however small it is.
const PARALLEL_OBJECTS: usize = 4;

pub struct S3Transport {
    machine: MachineCredentials,
    spooler: Spooler,
    clock: Clock,
}

impl S3Transport {
    pub fn new(spooler: Spooler, clock: Clock) -> S3Transport {
        S3Transport { machine: MachineCredentials::default(), spooler, clock }
    }

    pub async fn download(
        &self,
        http: &HttpTransport,
        request: Request<'_>,
        spec: &S3Spec,
    ) -> Result<Download, FetchError> {
        let credentials = match &spec.login {
            Login::Keys(credentials) => Some(credentials.clone()),
            Login::Machine => self.machine.get(http, self.clock).await?,
            Login::Anonymous => None,
        };
        let client = &Client { http, spec, credentials, request, clock: self.clock };
        self.object_or_set(client).await.map_err(|failed| client.explain(failed))
    }

    async fn object_or_set(&self, client: &Client<'_>) -> Result<Download, FetchError> {
        let S3Spec { key, files, .. } = client.spec;
        if let Some(pattern) = files {
            let is_folder = key.is_empty() || key.ends_with('/');
            let prefix = if is_folder { key.clone() } else { format!("{key}/") };
            // Without its slash the key may also be that of a zip, whose reader need not be allowed to list.
            match list(client, &prefix, pattern).await {
                Ok(Some(objects)) => return self.set(client, (&prefix, pattern), objects).await,
                Ok(None) if is_folder => return Err(pattern.no_match().into()),
                Err(failed) if is_folder || failed.error.http_status != Some(403) => return Err(failed),
                Ok(None) | Err(_) => {}
            }
        }
        client.get(key, client.request.validators.etag.as_deref()).await
    }

    async fn set(
        &self,
        client: &Client<'_>,
        (prefix, pattern): (&str, &FilePattern),
        objects: Vec<Object>,
    ) -> Result<Download, FetchError> {
        let request = client.request;
        let validators = validators(&objects);
        if !validators.is_empty() && validators.etag == request.validators.etag {
            return Ok(Download { validators, ..Download::default() });
        }
        check_size(
            objects.iter().fold(0, |sum, object| object.size.saturating_add(sum)),
            request.source.max_size,
        )?;
        let mut bundle = None;
        for batch in objects.chunks(PARALLEL_OBJECTS) {
            let downloads = Vec::from_iter(batch.iter().map(|object| get_as_listed(client, prefix, object)));
            for (object, part) in batch.iter().zip(try_join_all(downloads).await?) {
                bundle =
                    Some(self.spooler.add_to_bundle(bundle, clip(&object.name, 200), part, request).await?);
            }
        }
        // One object may have been replaced while a later one was read, and the two would then be of different exports.
        if objects.len() > 1 {
            let now = list(client, prefix, pattern).await?.unwrap_or_default();
            let differing = objects.iter().zip(&now).find(|(then, now)| then != now).map(|(then, _)| then);
            if let Some(object) = differing.or(objects.get(now.len())).or(now.get(objects.len())) {
                return Err(was_rewritten(&object.name).into());
            }
        }
        Ok(Download { body: bundle.as_ref().map(BundleWriter::part), validators, ..Download::default() })
    }
}

async fn get_as_listed(client: &Client<'_>, prefix: &str, object: &Object) -> Result<Part, FetchError> {
    let download = match client.get(&format!("{prefix}{}", object.name), None).await {
        Err(failed) if failed.error.http_status == Some(404) => {
            return Err(was_rewritten(&object.name).into());
        }
        download => download?,
    };
    // A proxy that compresses marks the tag as weak, and some stores list it without its quotes.
    let bare = |etag: &str| etag.trim_start_matches("W/").trim_matches('"').to_owned();
    let tags = download.validators.etag.as_deref().zip(object.etag.as_deref());
    if tags.is_some_and(|(sent, listed)| bare(sent) != bare(listed)) {
        return Err(was_rewritten(&object.name).into());
    }
    Ok(download.body.ok_or_else(|| errors::internal("an unconditional request gave no body"))?)
}

/// A hash of every object's name and `ETag`, which stands for the set.
fn validators(objects: &[Object]) -> Validators {
    let mut hasher = XxHash3_64::new();
    objects.iter().for_each(|object| (&object.name, &object.etag).hash(&mut hasher));
    let is_known = objects.iter().all(|object| object.etag.is_some());
    Validators {
        etag: is_known.then(|| format!("\"{:016x}\"", hasher.finish()).into()),
        ..Validators::default()
    }
}
