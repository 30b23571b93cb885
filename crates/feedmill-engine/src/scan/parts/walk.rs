//! Walks through the pages of one source, and adds them to the scan's bundle.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_diff::{Page, PageReader};
use feedmill_fetch::{Download, FetchError, PageRequest, Position, Request, Validators};
use feedmill_model::{Code, Error, FeedLinks, Fix, MaskedUrl, PageRules, Size, hint};
use feedmill_spool::{BundleWriter, Paging, Part, WalkCounts};
use tokio::time::{Instant, sleep};

use super::tally::Tally;
use crate::FeedSpec;
use crate::scan::pipeline::Pipeline;
use crate::task::run_blocking;

/// How often one page is asked for again after the server has said to wait.
const MAX_WAITS: u32 = 8;
/// The first wait if the server names none. Each further one is twice as long.
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// Some APIs name a next page for ever, so this many empty ones in a row end a walk, unless they say that more follow.
const MAX_EMPTY_PAGES: u64 = 10;
/// The statuses with which APIs refuse a page beyond their last.
const PAST_END_STATUSES: [u16; 4] = [400, 404, 416, 422];
const NO_CONTENT: u16 = 204;

/// The bundle of a scan, and the reader of its pages. Blocking threads use both.
pub struct Gathered {
    pub bundle: BundleWriter,
    pub reader: PageReader,
}

pub fn lock(gathered: &Mutex<Gathered>) -> MutexGuard<'_, Gathered> {
    gathered.lock().unwrap_or_else(PoisonError::into_inner)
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

/// What a page is to its walk.
#[derive(Clone, Copy, PartialEq)]
enum PageKind {
    Ordinary,
    /// It has the same records as the page before, which is how some APIs answer beyond their last.
    Repeat,
    /// It is the first, and leads to no other.
    Lone,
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
    tally: Tally,
    /// The number by which the latest page was asked for, if the pages are counted.
    number: u64,
    /// Where the last page's records ended, if that was before the offset that was asked for next.
    gap: Option<u64>,
    /// Whether the server has been seen to give fewer records than `step` before its last page.
    has_short_pages: bool,
    /// Whether the latest page gave the cursor by which it was asked for, as one of a scroll does.
    is_scrolling: bool,
    /// Whether the latest page said in so many words that more follow.
    is_more_promised: bool,
    /// Whether the walk is one reply without a next page. The comparison then checks it as it does a plain download.
    is_lone_reply: bool,
    /// What came with the first page.
    pub validators: Validators,
    pub moved_to: Option<MaskedUrl>,
    pub max_age: Option<Duration>,
    pub links: Option<Box<FeedLinks>>,
    /// Whether the server answered 304 for the first page.
    pub is_unchanged: bool,
}

impl Walk {
    pub fn new(cx: WalkContext) -> Walk {
        let number = cx.rules.start.unwrap_or(1).into();
        Walk { waiting: numbered(cx, number).into_iter().collect(), number, ..Walk::default() }
    }

    /// What the comparison needs to tell whether the walk was whole.
    pub fn counts(&self) -> Option<WalkCounts> {
        (!self.is_lone_reply).then_some(WalkCounts { is_paused: !self.has_ended(), ..self.tally.counts })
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
        if self.has_ended() && !self.is_lone_reply {
            self.tally.check_end(self.pages, cx.rules.total.is_some())?;
        }
        Ok(())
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
        if !self.asked.insert(self.hasher.hash_one(request)) && !self.is_scrolling && !cx.rules.counts() {
            return Err(loop_error().into());
        }
        let mut waits = 0;
        loop {
            let failed = match self.try_page(cx, request, may_read_ahead).await {
                Ok(()) => return Ok(()),
                Err(failed) if self.is_past_end(cx, &failed.error) => return Ok(()),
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

    /// Whether an error only says that the page before was the last. Any other error is never taken for the end.
    fn is_past_end(&self, cx: WalkContext, error: &Error) -> bool {
        let Some(status) = error.http_status.filter(|_| self.pages > 0) else { return false };
        status == NO_CONTENT && self.waiting.is_empty() && !self.is_more_promised
            || cx.rules.counts() && PAST_END_STATUSES.contains(&status) && self.tally.is_at_stated_end()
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
        let Download { body, validators, moved_to, max_age, links } = download?;
        if self.pages == 0 {
            (self.max_age, self.links) = (max_age, links);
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
        let (page, kind) = page?;
        Ok(self.advance(cx, request, &paging, page, kind)?)
    }

    /// The next page, if it is known before this one has been read.
    fn surely_next(&self, cx: WalkContext, request: &PageRequest, paging: &Paging) -> Option<PageRequest> {
        if self.pages + 1 >= cx.spec.settings.max_pages() || cx.rules.more.is_some() {
            return None;
        }
        if cx.rules.counts() {
            // An offset depends on how many records this page has.
            let is_sure =
                cx.rules.step.unwrap_or(1) == 1 && self.tally.remaining() > self.tally.counts.page_size;
            return numbered(cx, self.number + 1).filter(|_| is_sure);
        }
        follow(cx, request, paging, paging.next.as_ref().filter(|_| cx.rules.is_auto())?).ok()
    }

    /// Reads what the page says, and adds it to the bundle unless it has nothing for the feed.
    async fn read(&self, cx: WalkContext<'_>, mut part: Part) -> Result<(Page, PageKind), Error> {
        let gathered = Arc::clone(cx.gathered);
        let name = format!("page {}", self.pages + 1);
        let last_keys = self.tally.last_keys.filter(|_| cx.rules.counts() || self.is_scrolling);
        let is_first = self.pages == 0;
        let may_be_lone = is_first && cx.rules.is_auto() || cx.rules.next.as_deref() == Some("");
        let turn = Arc::clone(&cx.pipeline.page_readers).acquire_owned().await;
        run_blocking(move || {
            let _turn = turn;
            let gathered = &mut *lock(&gathered);
            let page = gathered.reader.read(part.try_clone()?)?;
            let kind = match page.records {
                _ if may_be_lone && page.links.is_empty() && !page.is_index => PageKind::Lone,
                1.. if last_keys == Some((page.records, page.keys)) => PageKind::Repeat,
                _ => PageKind::Ordinary,
            };
            if kind != PageKind::Lone {
                // The total stays, so that the bundle's hash changes with it.
                let Paging { total, ending, .. } = part.paging;
                part.paging = Paging { is_walked: true, total, ending, ..Paging::default() };
            }
            // A feed without records still needs one page to be read.
            let is_only_page = is_first && page.links.is_empty() && page.cursor.is_none();
            let is_needed =
                page.records > 0 || page.is_workbook || is_only_page || page.text_bytes > 0 && is_first;
            if !page.is_index && kind != PageKind::Repeat && is_needed {
                gathered.bundle.add(&name, part)?;
            }
            Ok((page, kind))
        })
        .await
    }

    /// Counts a page, and queues those that it leads to.
    fn advance(
        &mut self,
        cx: WalkContext,
        request: &PageRequest,
        paging: &Paging,
        mut page: Page,
        kind: PageKind,
    ) -> Result<(), Error> {
        if let Some(error) = page.error.take() {
            // Some APIs call a page beyond their last an error.
            return if cx.rules.counts() && self.tally.is_at_stated_end() { Ok(()) } else { Err(error) };
        }
        self.pages += 1;
        cx.request.progress.inspect(|progress| _ = progress.parts.fetch_add(1, Relaxed));
        self.tally.add(&page, kind == PageKind::Repeat);
        self.check_limits(cx, &page)?;
        self.is_lone_reply = kind == PageKind::Lone && cx.rules.total.is_none();
        self.is_more_promised = page.more.or(page.seems_more) == Some(true);
        if kind == PageKind::Repeat && self.is_scrolling && !self.tally.is_at_stated_end() {
            return Err(loop_error());
        }
        if page.more == Some(false) || self.is_lone_reply && page.more.is_none() {
            return Ok(());
        }

        let mut next = Vec::new();
        if kind == PageKind::Ordinary && (self.is_more_promised || self.tally.empty_pages < MAX_EMPTY_PAGES) {
            next.extend(self.next_numbered(cx, &page));
            let position = page.cursor.as_ref().map(|cursor| Position { cursor: Some(cursor), number: 0 });
            next.extend(
                position.and_then(|position| PageRequest::new(cx.request.source, cx.rules, position)),
            );
        }
        if self.is_more_promised || self.tally.empty_pages < MAX_EMPTY_PAGES || !self.waiting.is_empty() {
            for link in &page.links {
                next.push(follow(cx, request, paging, link)?);
            }
        }
        // An empty page that names itself as the next is how a scroll, or a feed of changes, says that it has no more.
        next.retain(|next| page.records > 0 || page.is_index || next != request);
        self.is_scrolling = page.cursor.is_some() && next.first() == Some(request);
        if next.is_empty() {
            self.check_last(cx, &page)?;
        }
        next.into_iter().rev().for_each(|next| self.waiting.push_front(next));
        Ok(())
    }

    /// Fails if a page that leads nowhere says that it is not the last.
    fn check_last(&self, cx: WalkContext, page: &Page) -> Result<(), Error> {
        if let Some(next) = page.next.as_ref().filter(|_| cx.rules.is_auto() && page.links.is_empty()) {
            return Err(next.error());
        }
        if self.is_more_promised && (page.more.is_some() || !self.tally.is_surely_at_end()) {
            let error =
                Error::new(Code::Truncated, "the page says that more follow, but not how to get them");
            return Err(error.hint("check the paths in `pages`"));
        }
        Ok(())
    }

    /// The page after this one, if the pages are counted.
    fn next_numbered(&mut self, cx: WalkContext, page: &Page) -> Option<PageRequest> {
        let goes_on = match page.records {
            0 => self.is_more_promised && self.tally.empty_pages < MAX_EMPTY_PAGES,
            _ => page.more == Some(true) || !self.tally.is_surely_at_end(),
        };
        if !cx.rules.counts() || !goes_on {
            return None;
        }
        // A server may give fewer records than were asked for, and a whole step would then skip some.
        let step = u64::from(cx.rules.step.unwrap_or(1));
        let is_short = (1..step).contains(&page.records);
        let gap = self.gap.take();
        self.has_short_pages |=
            gap.is_some() || is_short && (self.tally.counts.page_size < step || self.tally.remaining() > 0);
        self.number = match gap {
            Some(gap) => gap,
            None if is_short && self.has_short_pages => self.number + page.records,
            None => {
                self.gap = is_short.then_some(self.number + page.records);
                self.number + step
            }
        };
        numbered(cx, self.number)
    }

    fn check_limits(&self, cx: WalkContext, page: &Page) -> Result<(), Error> {
        let settings = &cx.spec.settings;
        if self.tally.counts.pages > settings.max_pages()
            || (self.waiting.len() + page.links.len()) as u64 > settings.max_pages()
        {
            return Err(too_many_pages(settings.max_pages()));
        }
        if self.tally.text_bytes > settings.max_decoded_size() {
            let cause = format!("the unpacked pages are larger than {}", Size(settings.max_decoded_size()));
            return Err(Error::new(Code::TooLarge, cause).hint("raise `max_decoded_size`"));
        }
        if self.tally.counts.records > settings.max_records() {
            let cause = format!("the pages have more than {} records", settings.max_records());
            return Err(Error::new(Code::TooLarge, cause).hint("raise `max_records`"));
        }
        if page.is_index && page.links.is_empty() {
            return Err(
                Error::new(Code::NotAFeed, "the sitemap index is empty").hint("the next scan tries again")
            );
        }
        Ok(())
    }
}

fn numbered(cx: WalkContext, number: u64) -> Option<PageRequest> {
    PageRequest::new(cx.request.source, cx.rules, Position { cursor: None, number })
}

/// The request for a page's `link`. Unless `pages` is set, it must stay on the origin that was asked or that answered.
fn follow(cx: WalkContext, request: &PageRequest, paging: &Paging, link: &str) -> Result<PageRequest, Error> {
    let next = request.follow(paging.base.as_ref(), link)?;
    let answered = request.follow(paging.base.as_ref(), "")?;
    if cx.spec.settings.pages.is_some() || next.has_origin_of(request) || next.has_origin_of(&answered) {
        return Ok(next);
    }
    let fix = Fix::new("pages", "auto");
    Err(Error::new(Code::MorePages, "the next page is on another origin")
        .hint(hint!("to follow it there, set {fix}; credentials are not sent along", fix)))
}

fn loop_error() -> Error {
    Error::new(Code::Redirect, "the pages lead back to one that has been read")
        .hint("check `pages`, and that the server takes its `param`")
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
