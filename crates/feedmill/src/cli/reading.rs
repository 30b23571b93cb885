//! The download and CPU stages without the database.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use feedmill_diff::{CompareSpec, Context};
use feedmill_fetch::{Fetcher, Request, Validators};
use feedmill_model::{Code, Error, Settings, Time};
use feedmill_spool::Part;

use crate::config::Config;
use crate::pipeline::{Cpu, Progress};
use crate::terminal;

pub struct Reading {
    fetcher: Fetcher,
    cpu: Cpu,
    seed: u64,
    progress: Arc<Progress>,
}

impl Reading {
    pub fn new(config: &Config, seed: u64) -> Result<Reading, Error> {
        let (fetcher, cpu) = (Fetcher::new(&config.fetch, seed)?, Cpu::new(&config.scan)?);
        Ok(Reading { fetcher, cpu, seed, progress: Arc::default() })
    }

    pub fn bytes(&self) -> u64 {
        self.progress.body_bytes.load(Ordering::Relaxed)
    }

    pub async fn fetch(&self, settings: &Settings, typed: bool) -> Result<Part, Error> {
        let (validators, progress) = (&Validators::default(), Some(&self.progress.download));
        let fetching = self.fetcher.fetch(Request { settings, moved_to: None, validators, typed, progress });
        let fetched =
            terminal::with_progress(&self.progress, fetching).await.map_err(|failed| failed.error)?;
        let body = fetched.body.ok_or_else(|| Error::new(Code::Unexpected304, "the server sent no feed"))?;
        self.progress.body_bytes.fetch_add(body.bytes, Ordering::Relaxed);
        Ok(crate::pipeline::source(body))
    }

    pub async fn process<T: Send + 'static>(
        &self,
        settings: Settings,
        version: i64,
        work: impl FnOnce(&Context) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (progress, seed, now) = (Arc::clone(&self.progress), self.seed, Time::now());
        let running = self.cpu.admit(None, 0, || ()).await.run((), move |(), pool| {
            work(&Context {
                spec: CompareSpec::new(&settings),
                spool: &Default::default(),
                pool,
                progress: &progress.process,
                seed,
                now,
                version,
                chunk_size: feedmill_diff::CHUNK_SIZE,
            })
        });
        terminal::with_progress(&self.progress, running).await?.1
    }
}
