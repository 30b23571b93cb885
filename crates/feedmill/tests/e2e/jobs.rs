//! No feed content kills a worker or loses a batch.
