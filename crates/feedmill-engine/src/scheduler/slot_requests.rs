//! Lets a download that belongs to no stored feed, such as an inspection, wait its turn within the download limits.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use feedmill_model::Error;
use tokio::sync::oneshot;

use super::events::{SlotReporter, TaskEvent};
use crate::scan::{Control, DownloadSlots};

/// The requests that the scheduler has not seen yet.
#[derive(Default)]
pub struct SlotRequests(Mutex<Vec<SlotRequest>>);

pub(super) struct SlotRequest {
    pub host: String,
    pub control: Control,
    pub grant: oneshot::Sender<GrantedSlots>,
}

/// The slots of one download. Dropping this frees whichever are still taken.
pub struct GrantedSlots(pub(super) SlotReporter);

impl SlotRequests {
    /// Asks for the slots to download from `host`. The scheduler cancels `control` if it has to stop.
    pub fn request(&self, host: String, control: Control) -> oneshot::Receiver<GrantedSlots> {
        let (grant, granted) = oneshot::channel();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(SlotRequest { host, control, grant });
        granted
    }

    pub(super) fn take(&self) -> Vec<SlotRequest> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl DownloadSlots for GrantedSlots {
    fn downloaded(&mut self, pause_host: Option<Duration>) {
        self.0.downloaded(pause_host);
    }

    fn handed_off(&mut self) {
        self.0.handed_off();
    }
}

impl Drop for GrantedSlots {
    fn drop(&mut self) {
        self.0.send(TaskEvent::Finished(Err(Error::cancelled())));
    }
}
