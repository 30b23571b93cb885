//! How the download slots are shared between the classes of feeds.

use feedmill_store::DownloadClass;

/// Counts the downloads of each class. Small feeds may use every slot, large and slow ones together three quarters,
/// and slow ones alone a quarter, or half while nothing else is waiting.
pub struct Slots {
    concurrency: usize,
    used: [usize; 3],
}

impl Slots {
    pub fn new(concurrency: usize) -> Slots {
        Slots { concurrency, used: [0; 3] }
    }

    /// Whether a feed of this class may start. `others_wait` says that feeds of a faster class are waiting.
    pub fn has_room(&self, class: DownloadClass, others_wait: bool) -> bool {
        let [small, large, slow] = self.used;
        small + large + slow < self.concurrency
            && (class == DownloadClass::Small || large + slow < self.quarters(3))
            && (class != DownloadClass::Slow || slow < self.slow_share(others_wait))
    }

    /// How many slots slow downloads may have.
    pub fn slow_share(&self, others_wait: bool) -> usize {
        self.quarters(if others_wait { 1 } else { 2 })
    }

    pub fn used(&self) -> usize {
        self.used.iter().sum()
    }

    pub fn used_by(&self, class: DownloadClass) -> usize {
        self.used[class as usize]
    }

    pub fn take(&mut self, class: DownloadClass) {
        self.used[class as usize] += 1;
    }

    pub fn free(&mut self, class: DownloadClass) {
        self.used[class as usize] -= 1;
    }

    fn quarters(&self, quarters: usize) -> usize {
        self.concurrency.saturating_mul(quarters).div_ceil(4)
    }
}
