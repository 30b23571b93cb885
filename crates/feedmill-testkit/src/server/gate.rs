//! Holding replies back until a test releases them.

use tokio::sync::watch;

/// Holds back the replies made with [`Reply::after`](super::Reply::after) until it is opened, so that a test
/// can act during a download without guessing how long that takes. It starts closed, and clones share its state.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    /// Releases the replies that are waiting, and all later ones.
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(super) async fn opened(&self) {
        self.0.subscribe().wait_for(|is_open| *is_open).await.expect("the gate holds the sender");
    }
}
