//! Takes a feed's body from its upload, in place of downloading it.

use feedmill_fetch::{Download, FetchError, Fetcher, Request, Validators};
use feedmill_model::{Code, Error};
use feedmill_spool::Part;
use feedmill_store::{Store, Upload, UploadChunk};
use futures_util::stream;

use crate::task::run_blocking;

pub struct Uploaded {
    pub store: Store,
    pub upload: Upload,
}

pub async fn collect(
    uploaded: Option<&Uploaded>,
    fetcher: &Fetcher,
    request: Request<'_>,
) -> Result<Download, FetchError> {
    let Some(Uploaded { store, upload }) = uploaded else {
        let hint = "send the file with `PUT /api/v1/feeds/ID/content`, or from the console";
        return Err(Error::new(Code::File, "nothing has been uploaded yet").hint(hint).into());
    };
    let validators =
        Validators { etag: Some(format!("upload {}", upload.no).into()), ..Validators::default() };
    if validators.etag == request.validators.etag {
        return Ok(Download { validators, ..Download::default() });
    }
    let part = fetcher
        .spool(request, upload.bytes, stream::try_unfold(0, |start| read(store, upload, start)))
        .await?;
    let Upload { content_type, content_encoding, .. } = upload.clone();
    Ok(Download {
        body: Some(Part { content_type, content_encoding, ..part }),
        validators,
        ..Download::default()
    })
}

/// The next bytes from the offset `start` on, and the offset after them.
async fn read(store: &Store, upload: &Upload, start: u64) -> Result<Option<(Vec<u8>, u64)>, Error> {
    if start >= upload.bytes {
        return Ok(None);
    }
    let chunks = store.uploads().read(upload.no, start).await?;
    let unpack =
        move || chunks.iter().map(UploadChunk::unpack).collect::<Result<Vec<_>, _>>().map(|it| it.concat());
    let bytes = run_blocking(unpack).await?;
    if bytes.is_empty() {
        return Err(
            Error::new(Code::File, "a part of the upload is no longer stored").hint("upload the file again")
        );
    }
    let end = start + bytes.len() as u64;
    Ok(Some((bytes, end)))
}
