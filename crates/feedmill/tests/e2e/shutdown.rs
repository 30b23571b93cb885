//! `run` and `run --burst` stop in the same way.

use crate::harness::{eventually, prices};
use crate::stack::Stack;

#[test]
fn a_signal_ends_the_last_delivery_of_a_burst() {
    let stack = Stack::new();
    stack.serve("shop", prices(5, "1"));
    stack
        .config(&format!("kind = 'resque'\njob = 'Job'\nbatch = 1\nmax_queued = 1\n{}", stack.table("shop")));
    let mut burst = stack.site.spawn(stack.site.command(&["run", "--burst"]));
    burst.wait_for_log("scan finished");
    eventually("the queue is full", || stack.redis.query::<u64>(&["LLEN", "resque:queue:default"]) == 1);
    burst.signal("TERM");
    assert_eq!(burst.exit_code(), Some(2));
    assert!(burst.log().contains("error: cancelled: "), "{}", burst.log());
}
