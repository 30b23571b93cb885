-- The routes by which the waiting rows of the outbox have been given their queues, or '' for none.
ALTER TABLE meta ADD COLUMN routes TEXT NOT NULL DEFAULT '';

-- The queues of routes. Each numbers its own messages, as meta.last_seq does for the sink's queue.
CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    last_seq BIGINT NOT NULL
);

-- Before a row has a seq, this is the queue that it waits for, or '' if no route has been applied to it.
-- After that it is a name from queues, or '' for the sink's queue.
ALTER TABLE outbox ADD COLUMN queue TEXT NOT NULL DEFAULT '';
-- The job and retries of the row's route as JSON, or NULL for the sink's.
ALTER TABLE outbox ADD COLUMN job TEXT;
ALTER TABLE outbox ADD COLUMN profile TEXT;
-- 1 if the row may come from a scan window, whose window.finished must then follow it in any queue.
ALTER TABLE outbox ADD COLUMN in_window BIGINT NOT NULL DEFAULT 1;
DROP INDEX outbox_unsent;
CREATE INDEX outbox_unsent ON outbox (sink, queue, no, messages) WHERE sent_at IS NULL;
DROP INDEX outbox_seq;
CREATE UNIQUE INDEX outbox_seq ON outbox (queue, seq) WHERE seq IS NOT NULL;

ALTER TABLE requests ADD COLUMN traceparent TEXT;
