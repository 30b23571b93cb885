//! Collects a feed that has several parts, and decides after each comparison whether more must be collected.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use feedmill_diff::{PageReader, Report};
use feedmill_fetch::{Download, FetchError, Request, Session, SourceSpec, Validators};
use feedmill_model::{Code, Error, FeedLinks, Mode, PageRules};
use feedmill_spool::{BundleWriter, Part};

use super::tally::combined;
use super::walk::{Gathered, Walk, WalkContext, lock};
use crate::FeedSpec;
use crate::scan::control::Control;
use crate::scan::cpu::LocalFile;
use crate::scan::pipeline::Pipeline;
use crate::scan::plan::Plan;
use crate::task::run_blocking;

/// The most walks in one scan. There is a third only if the feed changed during the first two.
const MAX_WALKS: u32 = 4;
/// A rolling feed gets this many pages one by one. After that, their number doubles with each comparison.
const SINGLE_PAGES: u64 = 4;

/// What the collecting of one scan needs.
#[derive(Clone, Copy)]
pub struct Collecting<'a> {
    pub pipeline: &'a Pipeline,
    pub control: &'a Control,
    pub spec: &'a FeedSpec,
    pub plan: &'a Plan,
}

/// The parts of one scan so far.
pub struct Parts {
    pub session: Session,
    typed: bool,
    /// How the next page is found, if the feed is walked.
    rules: Option<PageRules>,
    /// `None` if the feed is a single file or folder.
    gathered: Option<Arc<Mutex<Gathered>>>,
    walks: u32,
    /// The walk of a rolling feed that has stopped early, and how many additions its pages so far had.
    paused: Option<(Walk, u64)>,
}

impl Parts {
    pub fn are_needed(spec: &FeedSpec, plan: &Plan) -> bool {
        let FeedSpec { settings, source, .. } = spec;
        plan.follows_links
            || source.needs_session()
            || !source.more.is_empty()
            || settings.page_rules().is_some()
            || settings.body.is_some()
    }

    /// `follows_links` walks a feed that has no `pages` by its conventional links.
    pub fn new(spec: &FeedSpec, plan: &Plan, typed: bool, follows_links: bool) -> Parts {
        let rules = if follows_links { Some(PageRules::default()) } else { page_rules(spec) };
        let session = Session::new(plan.host_keys.clone());
        Parts { session, typed, rules, gathered: None, walks: 1, paused: None }
    }

    /// Whether a comparison may call for further downloads.
    pub fn is_walked(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.next.as_deref() != Some(""))
    }

    /// Whether a comparison that failed with `error` can be mended by following the feed's links.
    pub fn should_follow(parts: Option<&Parts>, spec: &FeedSpec, error: &Error) -> bool {
        error.code == Code::MorePages && spec.settings.pages.is_none() && !parts.is_some_and(Parts::is_walked)
    }

    /// Downloads every part. Of a rolling feed that has been scanned before, it downloads only the first page.
    pub async fn collect(&mut self, cx: Collecting<'_>) -> Result<Download, FetchError> {
        let Collecting { pipeline, spec, plan, .. } = cx;
        let rules = self.rules.clone();
        if rules.is_none() && spec.source.more.is_empty() {
            let request = Request { validators: &plan.validators, ..self.request(cx, &spec.source) };
            return pipeline.fetcher.fetch(request).await;
        }
        let dir = pipeline.spool.clone();
        let seed = pipeline.seed;
        let read = spec.read()?;
        let reader = PageReader::new(read, &spec.settings, plan.identity.as_deref(), &dir);
        let bundle = run_blocking(move || BundleWriter::new(&dir, seed)).await?;
        let gathered = Arc::clone(self.gathered.insert(Arc::new(Mutex::new(Gathered { bundle, reader }))));

        let identity =
            plan.identity.as_deref().filter(|stored| plan.may_stop_early && !read.changes_identity(stored));
        let is_rolling =
            identity.is_some_and(|stored| spec.settings.mode.unwrap_or(stored.mode) == Mode::Rolling);
        let mut validators = Validators::default();
        let mut moved_to = None;
        let mut max_age = None;
        let links;
        match rules.as_ref().filter(|_| is_rolling && spec.source.more.is_empty()) {
            Some(rules) => {
                // Only a first page that is the source's own URL can stand for the feed, and move with it.
                let is_own_url = !rules.counts();
                let mut request = Request { validators: &plan.validators, ..self.request(cx, &spec.source) };
                request.moved_to = plan.moved_to.as_ref().filter(|_| is_own_url);
                let walking = WalkContext { pipeline, spec, rules, request, gathered: &gathered };
                let mut walk = Walk::new(walking);
                while !walk.has_ended() && (walk.pages == 0 || self.bundle().bytes == 0) {
                    walk.run(walking, walk.pages + 1).await?;
                }
                (validators, moved_to) =
                    (walk.validators.clone(), walk.moved_to.clone().filter(|_| is_own_url));
                (max_age, links) = (walk.max_age, walk.links.take());
                if walk.is_unchanged {
                    return Ok(Download { body: None, validators, moved_to, max_age, links });
                }
                self.pause(walk, 0);
            }
            None => links = self.walk_all(cx, &gathered).await?,
        }
        Ok(Download { body: Some(self.bundle()), validators, moved_to, max_age, links })
    }

    /// Whether the comparison that gave `report` is not enough to go by.
    pub fn wants_more(&self, report: &Report) -> bool {
        let would_remove = report.stats.removed > report.released || report.newly_held > 0;
        if let Some((walk, added)) = &self.paused {
            // An entry that seems withdrawn may be on a later page, since an old one can be pinned to the first.
            return !walk.has_ended() && (report.stats.added > *added || would_remove);
        }
        // A deletion can shift the pages and hide a key. Removals count only once a second walk has every key of the first.
        let is_confirmed = self.walks > 1 && report.vanished == 0;
        self.is_walked() && would_remove && !is_confirmed && self.walks < MAX_WALKS
    }

    /// Downloads further pages of a rolling feed, or all pages of any other again. Returns everything so far.
    pub async fn collect_more(&mut self, cx: Collecting<'_>, added: u64) -> Result<Part, FetchError> {
        let (Collecting { pipeline, spec, .. }, rules) = (cx, &self.rules.clone().unwrap_or_default());
        let gathered = &self.gathered.clone().expect("a feed with pages has a bundle");
        match self.paused.take() {
            Some((mut walk, _)) => {
                let limit = if walk.pages < SINGLE_PAGES { walk.pages + 1 } else { 2 * walk.pages };
                walk.run(
                    WalkContext { pipeline, spec, rules, request: self.request(cx, &spec.source), gathered },
                    limit,
                )
                .await?;
                self.pause(walk, added);
            }
            None => {
                self.walks += 1;
                self.session.start_walk();
                lock(gathered).bundle.start_walk();
                self.walk_all(cx, gathered).await?;
            }
        }
        Ok(self.bundle())
    }

    /// Returns the links of the first page that has any.
    async fn walk_all(
        &self,
        cx: Collecting<'_>,
        gathered: &Arc<Mutex<Gathered>>,
    ) -> Result<Option<Box<FeedLinks>>, FetchError> {
        let mut links = None;
        let (Collecting { pipeline, spec, control, .. }, rules) = (cx, &self.rules);
        for (source, number) in [&spec.source].into_iter().chain(&spec.source.more).zip(1..) {
            let request = self.request(cx, source);
            if let Some(rules) = &rules {
                let walking = WalkContext { pipeline, spec, rules, request, gathered };
                let mut walk = Walk::new(walking);
                // Only an HTTP source has a first page.
                if !walk.has_ended() {
                    walk.run(walking, u64::MAX).await?;
                    links = links.or(walk.links.take());
                    let bundle = &mut lock(gathered).bundle;
                    let counts = bundle.counts();
                    *counts = walk.counts().map(|own| combined(*counts, own)).or(*counts);
                    continue;
                }
            }
            let part =
                pipeline.fetcher.fetch(request).await?.body.expect("an unconditional request gives a body");
            let gathered = Arc::clone(gathered);
            let name = format!("file {number}");
            run_blocking(move || add_file(&gathered, &name, part)).await?;
            control.progress.download.parts.fetch_add(1, Relaxed);
        }
        if self.bundle().bytes == 0 {
            let error = Error::new(Code::RecordMissing, "no page has a list of records");
            return Err(error.hint("check the URL and `pages`").into());
        }
        Ok(links)
    }

    fn pause(&mut self, walk: Walk, added: u64) {
        let gathered = self.gathered.as_ref().expect("a feed with pages has a bundle");
        *lock(gathered).bundle.counts() = walk.counts();
        self.paused = Some((walk, added));
    }

    fn request<'a>(&'a self, cx: Collecting<'a>, source: &'a SourceSpec) -> Request<'a> {
        let progress = Some(&cx.control.progress.download);
        Request { typed: self.typed, progress, session: Some(&self.session), ..Request::new(source) }
    }

    fn bundle(&self) -> Part {
        let gathered = self.gathered.as_ref().expect("a feed with several parts has a bundle");
        lock(gathered).bundle.part()
    }
}

/// A POST without `pages` is a walk of one page, so that the errors of GraphQL are noticed in it too.
fn page_rules(spec: &FeedSpec) -> Option<PageRules> {
    let single_page = || PageRules { next: Some(String::new()), ..PageRules::default() };
    spec.settings.page_rules().cloned().or_else(|| spec.settings.body.as_ref().map(|_| single_page()))
}

fn add_file(gathered: &Mutex<Gathered>, name: &str, part: Part) -> Result<(), Error> {
    let local = LocalFile::watch(&part)?;
    lock(gathered).bundle.add(name, part)?;
    local.map_or(Ok(()), |file| file.check_unchanged())
}
