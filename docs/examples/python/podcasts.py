"""Stores episodes in the `episodes` table of schema.sql, and queues one notification for each new one.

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
NOTIFY = """
    INSERT INTO notifications (feed, key, show)
    VALUES (:feed, :key, COALESCE((SELECT show FROM duplicates WHERE feed = :feed), :feed))
    ON CONFLICT DO NOTHING
"""


def note_duplicate(feed: str, original: str) -> None:
    """Makes the shows of two feeds one, so that an episode notifies once whichever of them has it first."""
    with transaction() as db:
        db.execute("BEGIN IMMEDIATE")
        show_of = "SELECT COALESCE((SELECT show FROM duplicates WHERE feed = :feed), :feed)"
        old, new = (db.execute(show_of, {"feed": it}).fetchone()[0] for it in (feed, original))
        if old != new:
            db.execute("UPDATE duplicates SET show = ? WHERE show = ?", (new, old))
            db.execute("INSERT INTO duplicates (feed, show) VALUES (?, ?)", (old, new))
            db.execute("UPDATE OR IGNORE notifications SET show = ? WHERE show = ?", (new, old))


def apply(message: dict[str, Any]) -> None:
    if message["type"] in END_TYPES:
        note_end(message)
    if "duplicate_of" in message:
        note_duplicate(message["feed"], message["duplicate_of"])
    if message["type"] != "changes":
        return

    feed, version = message["feed"], message["version"]
    # Sort the rows so that concurrent jobs lock them in the same order.
    changes = sorted((it for it in message["changes"] if "entry" in it), key=lambda it: it["key"])
    rows = [(feed, it["key"], version, it["op"] == "removed", json.dumps(it["entry"])) for it in changes]
    news = [
        {"feed": feed, "key": it["key"]} for it in changes if it["op"] == "added" and not it.get("backfill")
    ]
    with transaction() as db:
        db.executemany(UPSERT, rows)
        if message["reason"] == "scan":
            db.executemany(NOTIFY, news)
        else:
            db.execute(COUNT_PART, (feed, version, message["part"], message["parts"]))
