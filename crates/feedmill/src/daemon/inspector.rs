//! Runs the inspections that the app asks for, within the same limits as scans.

use std::time::Duration;

use feedmill_diff::Inspection;
use feedmill_engine::FeedSpec;
use feedmill_engine::commands::{self, InspectRequest};
use feedmill_engine::scan::{Control, DownloadSlots, NoSlots};
use feedmill_model::{Code, Error, printable};
use tokio::time::timeout;

use super::state::Daemon;

/// How long an inspection waits for its host, which may be busy or paused after a 429.
const SLOT_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether an inspection must take turns with scans.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// The scheduler is running, and grants the turn.
    Awaited,
    /// The scheduler has not started, so nothing else is downloading.
    Free,
}

impl Daemon {
    /// Reads a feed and stores nothing. Whatever stops that is the inspection's `failure`.
    pub async fn inspect(&self, spec: FeedSpec, turn: Turn) -> Inspection {
        let control = Control::default();
        // A client that hangs up must also stop the comparison's thread.
        let _stop = StopOnDrop(control.clone());
        let inspecting = async {
            let mut slots: Box<dyn DownloadSlots> = match turn {
                Turn::Free => Box::new(NoSlots),
                Turn::Awaited => {
                    let granted = self.slot_requests.request(spec.settings.url().host(), control.clone());
                    self.wake.scheduler.notify_one();
                    let busy =
                        || Error::new(Code::Busy, "the feed's host had no free slot").hint("try again later");
                    Box::new(
                        timeout(SLOT_TIMEOUT, granted)
                            .await
                            .map_err(|_| busy())?
                            .map_err(|_| Error::cancelled())?,
                    )
                }
            };
            self.worker.pipeline().inspect(spec, Some(&self.queries), false, &control, &mut *slots).await
        };
        inspecting.await.unwrap_or_else(|error| Inspection { error: Some(error), ..Inspection::default() })
    }

    /// Runs an `inspect` command from Redis, and sends `feed.inspected`.
    pub(super) async fn answer_inspection(
        &self,
        InspectRequest { spec, request, traceparent }: InspectRequest,
        turn: Turn,
    ) {
        let id = spec.settings.id.clone();
        let event = commands::inspected(&self.inspect(spec, turn).await);
        let answering = async {
            let mut transaction = self.store().transaction().await?;
            transaction.traceparent = traceparent;
            commands::answer(&mut transaction, id.as_deref(), request, event, self.now()).await?;
            transaction.commit().await
        };
        match answering.await {
            Ok(()) => self.wake.relay.notify_one(),
            Err(error) => {
                tracing::warn!(code = %error.code, "inspection not answered: {}", printable(&error.message))
            }
        }
    }
}

struct StopOnDrop(Control);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.progress.compare.cancelled.store(true, std::sync::atomic::Ordering::Relaxed);
    }
}
