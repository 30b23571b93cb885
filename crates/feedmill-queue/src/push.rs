//! Packing messages into one call of the script that pushes them and moves the marker.

use std::collections::HashMap;

use redis::Cmd;

use crate::format::{Format, WriteCommand};

/// The script is sent with every push instead of by its hash, so a restart or failover cannot lose it. It is
/// small compared with a batch.
const SCRIPT: &str = include_str!("push.lua");

/// `messages` has the writes of each message.
pub fn command(marker: &str, after: u64, format: &dyn Format, messages: &[Vec<WriteCommand>]) -> Cmd {
    let (prelude, own_keys) = format.script();
    let script = [prelude, SCRIPT].concat();
    let mut keys: Vec<_> = [marker].into_iter().chain(own_keys.iter().map(String::as_str)).collect();
    let mut lua_index = HashMap::new();
    let mut args = 0;
    let mut bytes = script.len();
    for write in messages.iter().flatten() {
        lua_index.entry(&*write.key).or_insert_with(|| {
            keys.push(&write.key);
            keys.len()
        });
        args += 4 + write.args.len();
        bytes += 256 + write.args.iter().map(|arg| arg.len()).sum::<usize>();
    }

    let mut command = Cmd::with_capacity(4 + keys.len() + args, bytes);
    command.arg("EVAL").arg(script).arg(keys.len()).arg(&keys).arg(after);
    for writes in messages {
        for (index, write) in writes.iter().enumerate() {
            let completes_message = index + 1 == writes.len();
            command
                .arg(completes_message)
                .arg(write.command)
                .arg(lua_index[&*write.key])
                .arg(write.args.len());
            for arg in &write.args {
                command.arg(&**arg);
            }
        }
    }
    command
}

#[cfg(test)]
mod tests {
    use feedmill_model::{EncodedMessage, Time};
    use feedmill_testkit::Redis;

    use super::*;

    /// Stores a job under a key of its own, then queues its id.
    struct TwoSteps;

    impl Format for TwoSteps {
        fn queue_key(&self) -> &str {
            "queue"
        }

        fn writes<'a>(&'a self, message: &'a EncodedMessage, _: Time) -> Vec<WriteCommand<'a>> {
            vec![
                WriteCommand {
                    command: "HSET",
                    key: message.id.as_str().into(),
                    args: vec![b"data".into(), b"{}".into()],
                },
                WriteCommand {
                    command: "RPUSH",
                    key: "queue".into(),
                    args: vec![message.id.as_bytes().into()],
                },
            ]
        }
    }

    #[test]
    fn a_message_of_several_writes_counts_only_once_redis_has_made_all() {
        let redis = Redis::start();
        let messages =
            ["a", "b", "c"].map(|id| EncodedMessage { id: id.into(), ..EncodedMessage::default() });
        let messages = messages.each_ref().map(|message| TwoSteps.writes(message, Time(0)));
        let push = |after: usize| {
            command("marker", after as u64, &TwoSteps, &messages[after..])
                .exec(&mut redis.connection())
                .is_ok()
        };
        for (in_the_way, marker) in [("queue", 0), ("b", 1)] {
            redis.query::<()>(&["SET", in_the_way, "not a list or a hash"]);
            assert!(!push(0));
            assert_eq!(redis.query::<u64>(&["GET", "marker"]), marker);
            redis.query::<()>(&["DEL", in_the_way]);
        }
        assert!(push(1));
        assert_eq!(redis.query::<Vec<String>>(&["LRANGE", "queue", "0", "-1"]), ["a", "b", "c"]);
    }
}
