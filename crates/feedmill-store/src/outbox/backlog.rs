//! How many messages have not been sent.

use feedmill_model::Time;

use super::rows::Outbox;
use crate::db::{Row, sql};
use crate::error::Result;
use crate::feeds::Sink;
use crate::state::FeedNo;

/// A summary of the messages in the outbox that have not been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// The number of unsent messages.
    pub messages: u64,
    /// When the oldest unsent message was committed.
    pub oldest: Option<Time>,
}

impl std::iter::Sum for Backlog {
    fn sum<I: Iterator<Item = Backlog>>(backlogs: I) -> Backlog {
        backlogs.fold(Backlog::default(), |all, one| Backlog {
            messages: all.messages + one.messages,
            oldest: all.oldest.into_iter().chain(one.oldest).min(),
        })
    }
}

impl Outbox<'_> {
    /// Summarises the messages that are waiting to be sent to `sink`.
    pub async fn backlog(self, sink: Sink) -> Result<Backlog> {
        Ok(self.backlogs(sink).await?.into_iter().map(|(_, backlog)| backlog).sum())
    }

    /// The same for each queue that has any. Messages that have not been routed yet count for the
    /// [sink's](crate::SINK_QUEUE), and a queue may be listed twice.
    pub async fn backlogs(self, sink: Sink) -> Result<Vec<(String, Backlog)>> {
        let select = sql!(
            "SELECT queue, messages, (SELECT created_at FROM outbox WHERE no = first) AS oldest FROM (
               SELECT queue, CAST(SUM(messages) AS BIGINT) AS messages, MIN(no) AS first
               FROM outbox WHERE sent_at IS NULL AND sink = ? GROUP BY queue
               UNION ALL
               SELECT name,
                 (SELECT CAST(SUM(messages) AS BIGINT) FROM outbox
                  WHERE queue = name AND seq > sent_through AND COALESCE(sent_at, -1) >= 0),
                 (SELECT no FROM outbox WHERE queue = name AND seq > sent_through ORDER BY queue, seq LIMIT 1)
               FROM queues WHERE last_seq > sent_through AND ? = 'redis'
             ) AS unsent WHERE messages IS NOT NULL"
        );
        let backlog = |row: &Row| {
            Ok((row.get("queue")?, Backlog { messages: row.count("messages")?, oldest: row.time("oldest")? }))
        };
        self.0
            .read()
            .await?
            .all(select.bind(sink.as_str()).bind(sink.as_str()))
            .await?
            .iter()
            .map(backlog)
            .collect()
    }

    /// Summarises one feed's messages that are waiting.
    pub async fn backlog_of(self, feed: FeedNo) -> Result<Backlog> {
        let select = sql!(
            "SELECT CAST(COALESCE(SUM(messages), 0) AS BIGINT) AS messages, MIN(created_at) AS oldest FROM outbox
             WHERE feed = ? AND (sent_at IS NULL OR sent_at >= 0 AND seq > (SELECT sent_through FROM queues WHERE name = queue))"
        );
        let row = self.0.read().await?.one(select.bind(feed)).await?;
        Ok(Backlog { messages: row.count("messages")?, oldest: row.time("oldest")? })
    }

    /// Those of `feeds` that have messages waiting, apart from any that were handed over to the relay.
    pub async fn with_unsent_messages(self, feeds: &[FeedNo]) -> Result<Vec<FeedNo>> {
        let select = sql!(
            "SELECT no FROM feeds WHERE no {in ints}
               AND (SELECT 1 FROM outbox WHERE feed_id = feeds.id AND sent_at IS NULL LIMIT 1) IS NOT NULL"
        );
        self.0.read().await?.integers(select.bind(feeds), "no").await
    }
}
