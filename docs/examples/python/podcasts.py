"""Stores episodes in the `episodes` table of schema.sql, and queues a notification for each new one.

Messages can be applied in any order and any number of times.
RQ calls `apply` directly, with kind = "rq" and job = "podcasts.apply".
"""

import json
from typing import Any

from feed_records import COUNT_PART, END_TYPES, note_end, transaction

UPSERT = """
    INSERT INTO episodes (feed, key, version, is_removed, entry) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (feed, key) DO UPDATE
    SET version = excluded.version, is_removed = excluded.is_removed, entry = excluded.entry
    WHERE excluded.version > episodes.version
"""
NOTIFY = "INSERT INTO notifications (feed, key) VALUES (?, ?) ON CONFLICT DO NOTHING"


def apply(message: dict[str, Any]) -> None:
    if message["type"] in END_TYPES:
        note_end(message)
    if message["type"] != "changes":
        return

    feed, version = message["feed"], message["version"]
    # Sort the rows so that concurrent jobs lock them in the same order.
    changes = sorted((it for it in message["changes"] if "entry" in it), key=lambda it: it["key"])
    rows = [(feed, it["key"], version, it["op"] == "removed", json.dumps(it["entry"])) for it in changes]
    news = [(feed, it["key"]) for it in changes if it["op"] == "added" and not it.get("backfill")]
    with transaction() as db:
        db.executemany(UPSERT, rows)
        if message["reason"] == "scan":
            db.executemany(NOTIFY, news)
        else:
            db.execute(COUNT_PART, (feed, version, message["part"], message["parts"]))
