//! Walks through the pages of one source, and adds them to the scan's bundle.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use feedmill_diff::{Page, PageReader};
use feedmill_fetch::{Download, FetchError, PageRequest, Position, Request, Validators};
use feedmill_model::{Code, Error, MaskedUrl, PageRules, Size};
use feedmill_spool::{BundleWriter, Paging, Part};
use tokio::time::{Instant, sleep};

use super::pipeline::Pipeline;
use crate::FeedSpec;
use crate::task::run_blocking;

/// How often one page is asked for again after the server has said to wait.
const MAX_WAITS: u32 = 8;
/// The first wait if the server names none. Each further one is twice as long.
const FIRST_WAIT: Duration = Duration::from_millis(500);

/// What the blocking threads write to and read with.
pub struct Gathered {
    pub bundle: BundleWriter,
    pub reader: PageReader,
}

/// What a walk needs from its scan.
#[derive(Clone, Copy)]
pub struct WalkContext<'a> {
    pub pipeline: &'a Pipeline,
    pub spec: &'a FeedSpec,
    pub rules: &'a PageRules,
    /// The request for the source. Its validators and its `moved_to` apply to the first page.
    pub request: Request<'a>,
    pub gathered: &'a Arc<Mutex<Gathered>>,
}

/// How far a walk has come. It can stop after any page and go on later.
#[derive(Default)]
pub struct Walk {
    waiting: VecDeque<PageRequest>,
    /// A hash of every request so far, since one that comes again is a loop.
    asked: HashSet<u64>,
    hasher: RandomState,
    /// The download of the next page, if it was made while the last one was read.
    ahead: Option<(PageRequest, Result<Download, FetchError>)>,
    pub pages: u64,
    records: u64,
    largest_page: u64,
    text_bytes: u64,
    /// The number of records and the hash of the keys of the last page.
    last_keys: Option<(u64, u64)>,
    /// The total that the latest page stated.
    total: Option<u64>,
    /// What came with the first page.
    pub validators: Validators,
    pub moved_to: Option<MaskedUrl>,
    pub max_age: Option<Duration>,
    /// Whether the server answered 304 for the first page.
    pub is_unchanged: bool,
}

impl Walk {
    pub fn new(cx: WalkContext) -> Walk {
        let mut walk = Walk::default();
        walk.waiting.extend(walk.numbered(cx, 0));
        walk
    }

    pub fn has_ended(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Reads pages until the walk has ended, or has read `limit` in all.
    pub async fn run(&mut self, cx: WalkContext<'_>, limit: u64) -> Result<(), FetchError> {
        while self.pages < limit
            && let Some(request) = self.waiting.pop_front()
        {
            let place = format!("page {}", self.pages + 1);
            let result = self.take(cx, &request, self.pages + 1 < limit).await;
            result.map_err(|FetchError { error, retry_after }| {
                let place = error.place.as_ref().map_or(place.clone(), |inner| format!("{place}, {inner}"));
                FetchError { error: error.at(place), retry_after }
            })?;
        }
        match self.total.filter(|total| self.has_ended() && self.records < *total) {
            Some(total) => {
                let cause = format!("the pages ended after {} of {total} records", self.records);
                Err(Error::new(Code::Truncated, cause)
                    .hint("the next scan tries again; if it persists, check `pages`")
                    .into())
            }
            None => Ok(()),
        }
    }

    /// Downloads and reads one page, and asks for it again for as long as the server says to wait.
    async fn take(
        &mut self,
        cx: WalkContext<'_>,
        request: &PageRequest,
        may_read_ahead: bool,
    ) -> Result<(), FetchError> {
        let max_pages = cx.spec.settings.max_pages();
        // Counting may take one more request to find that the last page was the last.
        if self.pages >= max_pages + u64::from(cx.rules.counts()) {
            return Err(too_many_pages(max_pages).into());
        }
        if !self.asked.insert(self.hasher.hash_one(request)) {
            let error = Error::new(Code::Redirect, "the pages lead back to one that has been read");
            return Err(error.hint("check `pages`, and that the server takes its `param`").into());
        }
        let mut waits = 0;
        loop {
            let failed = match self.try_page(cx, request, may_read_ahead).await {
                Ok(()) => return Ok(()),
                Err(failed) => failed,
            };
            let must_wait = failed.error.code == Code::RateLimited || failed.error.http_status == Some(503);
            let wait = failed.retry_after.unwrap_or(FIRST_WAIT * (1 << waits));
            let deadline =
                cx.request.session.map_or_else(Instant::now, |it| it.started()) + cx.request.source.timeout;
            if !must_wait || waits == MAX_WAITS || Instant::now() + wait >= deadline {
                return Err(failed);
            }
            waits += 1;
            sleep(wait).await;
        }
    }

    async fn try_page(
        &mut self,
        cx: WalkContext<'_>,
        request: &PageRequest,
        may_read_ahead: bool,
    ) -> Result<(), FetchError> {
        let download = match self.ahead.take().filter(|(asked, _)| asked == request) {
            Some((_, download)) => download,
            None => fetch(cx, request, self.pages == 0).await,
        };
        let Download { body, validators, moved_to, max_age } = download?;
        if self.pages == 0 {
            self.max_age = max_age;
            (self.validators, self.moved_to, self.is_unchanged) = (validators, moved_to, body.is_none());
        }
        let Some(part) = body else { return Ok(()) };
        let paging = part.paging.clone();
        let next = self
            .surely_next(cx, request, &paging)
            .filter(|next| may_read_ahead && !self.asked.contains(&self.hasher.hash_one(next)));
        let reading = self.read(cx, part);
        let (page, ahead) = match &next {
            Some(next) => {
                futures_util::future::join(reading, async { Some(fetch(cx, next, false).await) }).await
            }
            None => (reading.await, None),
        };
        self.ahead = next.zip(ahead);
        let (page, is_kept) = page?;
        Ok(self.advance(cx, request, &paging, page, is_kept)?)
    }

    /// The next page, if it is known before this one has been read.
    fn surely_next(&self, cx: WalkContext, request: &PageRequest, paging: &Paging) -> Option<PageRequest> {
        if self.pages + 1 >= cx.spec.settings.max_pages() || cx.rules.more.is_some() {
            return None;
        }
        if cx.rules.counts() {
            return self
                .numbered(cx, self.pages + 1)
                .filter(|_| self.total.is_some_and(|total| self.records + self.largest_page < total));
        }
        request.follow(paging.base.as_ref(), paging.next.as_ref().filter(|_| cx.rules.is_auto())?).ok()
    }

    fn numbered(&self, cx: WalkContext, index: u64) -> Option<PageRequest> {
        let number = u64::from(cx.rules.start.unwrap_or(1)) + index * u64::from(cx.rules.step.unwrap_or(1));
        PageRequest::new(cx.request.source, cx.rules, Position { cursor: None, number })
    }

    /// Reads what the page says, and adds it to the bundle unless it only marks the end. Returns whether it was added.
    async fn read(&self, cx: WalkContext<'_>, part: Part) -> Result<(Page, bool), Error> {
        let PageRules { more, total, .. } = cx.rules;
        // A `Link` header says all that is needed, so the body is not read twice.
        let link = part.paging.next.clone().filter(|_| cx.rules.is_auto() && cx.spec.settings.body.is_none());
        let link = link.filter(|_| more.is_none() && total.is_none());
        let (gathered, name) = (Arc::clone(cx.gathered), format!("page {}", self.pages + 1));
        let (last_keys, counts) = (self.last_keys, cx.rules.counts());
        let turn = Arc::clone(&cx.pipeline.page_readers).acquire_owned().await;
        run_blocking(move || {
            let (_turn, gathered) = (turn, &mut *gathered.lock().unwrap_or_else(PoisonError::into_inner));
            let page = match link {
                Some(link) => Page { links: vec![link], ..Page::default() },
                None => gathered.reader.read(part.try_clone()?)?,
            };
            let is_past_end = counts
                && last_keys.is_some_and(|last| page.records == 0 || last == (page.records, page.keys));
            let is_kept = !page.is_index && !is_past_end;
            if is_kept {
                gathered.bundle.add(&name, part)?;
            }
            Ok((page, is_kept))
        })
        .await
    }

    /// Counts a page, and queues those that it leads to.
    fn advance(
        &mut self,
        cx: WalkContext,
        request: &PageRequest,
        paging: &Paging,
        page: Page,
        is_kept: bool,
    ) -> Result<(), Error> {
        let (settings, rules) = (&cx.spec.settings, cx.rules);
        self.pages += 1;
        cx.request.progress.inspect(|progress| _ = progress.parts.fetch_add(1, Relaxed));
        self.total = page.total.or(self.total);
        if is_kept {
            (self.records, self.text_bytes) =
                (self.records + page.records, self.text_bytes + page.text_bytes);
            (self.largest_page, self.last_keys) =
                (self.largest_page.max(page.records), Some((page.records, page.keys)));
        }
        if is_kept && self.pages > settings.max_pages()
            || (self.waiting.len() + page.links.len()) as u64 > settings.max_pages()
        {
            return Err(too_many_pages(settings.max_pages()));
        }
        if self.text_bytes > settings.max_decoded_size() {
            let cause = format!("the unpacked pages are larger than {}", Size(settings.max_decoded_size()));
            return Err(Error::new(Code::TooLarge, cause).hint("raise `max_decoded_size`"));
        }
        if page.is_index && page.links.is_empty() {
            return Err(
                Error::new(Code::NotAFeed, "the sitemap index is empty").hint("the next scan tries again")
            );
        }
        if page.more == Some(false) {
            return Ok(());
        }
        let waiting = self.waiting.len();
        if rules.counts()
            && is_kept
            && page.records > 0
            && self.total.is_none_or(|total| self.records < total)
        {
            self.waiting.extend(self.numbered(cx, self.pages));
        }
        let position = page.cursor.as_ref().map(|cursor| Position { cursor: Some(cursor), number: 0 });
        // Some APIs give a cursor with every page, and end with an empty one.
        let position = position.filter(|_| page.records > 0 || page.more == Some(true));
        self.waiting
            .extend(position.and_then(|position| PageRequest::new(cx.request.source, rules, position)));
        for link in page.links.iter().rev() {
            self.waiting.push_front(request.follow(paging.base.as_ref(), link)?);
        }
        if page.more == Some(true) && self.waiting.len() == waiting {
            let error =
                Error::new(Code::Truncated, "the page says that more follow, but not how to get them");
            return Err(error.hint("check the paths in `pages`"));
        }
        Ok(())
    }
}

async fn fetch(cx: WalkContext<'_>, page: &PageRequest, is_first: bool) -> Result<Download, FetchError> {
    let Request { validators, moved_to, .. } =
        if is_first { cx.request } else { Request::new(cx.request.source) };
    cx.pipeline.fetcher.fetch(Request { page: Some(page), validators, moved_to, ..cx.request }).await
}

fn too_many_pages(max_pages: u64) -> Error {
    Error::new(Code::TooLarge, format!("the feed has more than {max_pages} pages"))
        .hint("ask for larger pages in the URL, or raise `max_pages`")
}
