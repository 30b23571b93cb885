//! The order among feeds that wait for the same slot.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use feedmill_store::FeedNo;

/// Why a feed has work, with its rank among the feeds that have work for the same reason. The lowest is the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A command asked for it. The rank is the request's number.
    Command(i64),
    /// It is due. The rank is its deadline.
    Routine(i64),
    /// A scan window asked for it. The rank is the request's number.
    Window(i64),
}

/// Commands go first. Routine feeds and those of windows take turns, so that neither can starve the other.
#[derive(Default)]
pub struct Turns {
    /// The commands and routine feeds, and then those of windows.
    heaps: [BinaryHeap<Reverse<(Priority, FeedNo)>>; 2],
    is_turn_of_window: bool,
}

impl Turns {
    pub fn push(&mut self, priority: Priority, feed: FeedNo) {
        self.heaps[usize::from(matches!(priority, Priority::Window(_)))].push(Reverse((priority, feed)));
    }

    /// The priority of the feed that [`pop`](Self::pop) would give.
    pub fn peek(&self, window_may_start: bool) -> Option<Priority> {
        self.heaps[usize::from(window_may_start && self.takes_window())]
            .peek()
            .map(|Reverse((priority, _))| *priority)
    }

    pub fn pop(&mut self, window_may_start: bool) -> Option<(Priority, FeedNo)> {
        let takes_window = window_may_start && self.takes_window();
        self.is_turn_of_window = !takes_window;
        self.heaps[usize::from(takes_window)].pop().map(|Reverse(item)| item)
    }

    fn takes_window(&self) -> bool {
        match self.heaps[0].peek() {
            Some(Reverse((Priority::Command(_), _))) => false,
            Some(_) => self.is_turn_of_window && self.has_window(),
            None => true,
        }
    }

    pub fn has_window(&self) -> bool {
        !self.heaps[1].is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.heaps.iter().all(BinaryHeap::is_empty)
    }

    pub fn shrink(&mut self) {
        self.heaps.iter_mut().for_each(|heap| heap.shrink_to(2 * heap.len()));
    }
}
