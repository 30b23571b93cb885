//! Runs jobs, such as compressing, on the pool beside a comparison, and hands back their results in order.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use feedmill_model::{Code, Error};
use rayon::ThreadPool;

use crate::Result;

/// The most input that the running jobs hold.
pub const MAX_JOB_BYTES: usize = 1 << 20;

/// Jobs whose results have not been taken yet.
pub struct OrderedJobs<T> {
    /// Each job's result, and the size of its input.
    running: VecDeque<(Receiver<T>, usize)>,
    bytes: usize,
}

impl<T> Default for OrderedJobs<T> {
    fn default() -> Self {
        OrderedJobs { running: VecDeque::new(), bytes: 0 }
    }
}

impl<T: Send + 'static> OrderedJobs<T> {
    /// Starts a job on `bytes` of input, and passes the results of earlier ones to `take` as far as it needs room.
    ///
    /// Without a `pool`, or if the input is very large, the job runs here, and every result is taken.
    pub fn run(
        &mut self,
        pool: Option<&ThreadPool>,
        bytes: usize,
        job: impl FnOnce() -> T + Send + 'static,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let Some(pool) = pool.filter(|pool| pool.current_num_threads() > 1 && bytes <= MAX_JOB_BYTES) else {
            let result = job();
            (0..self.running.len()).try_for_each(|_| self.take_oldest(&mut take))?;
            return take(result);
        };
        while self.bytes + bytes > MAX_JOB_BYTES {
            self.take_oldest(&mut take)?;
        }
        let (sender, receiver) = sync_channel(1);
        pool.spawn(move || drop(sender.send(job())));
        self.running.push_back((receiver, bytes));
        self.bytes += bytes;
        Ok(())
    }

    fn take_oldest(&mut self, take: &mut impl FnMut(T) -> Result<()>) -> Result<()> {
        let (result, bytes) = self.running.pop_front().expect("only running jobs have bytes");
        self.bytes -= bytes;
        take(receive(result)?)
    }
}

/// Waits for the result of work on the pool.
pub fn receive<T>(result: Receiver<T>) -> Result<T> {
    result.recv().map_err(|_| Error::new(Code::Internal, "a worker panicked"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_whatever_the_size_of_the_jobs() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let mut jobs = OrderedJobs::default();
        let mut results = Vec::new();
        let mut take = |result| {
            results.push(result);
            Ok(())
        };
        for number in 0..200 {
            jobs.run(Some(&pool), number % 7 * MAX_JOB_BYTES / 5, move || number, &mut take).unwrap();
            assert!(jobs.bytes <= MAX_JOB_BYTES);
        }
        jobs.run(None, 0, || 200, take).unwrap();
        assert_eq!(results, Vec::from_iter(0..=200));
    }
}
