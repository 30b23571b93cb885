"""Applies Feedmill's messages to the tables of schema.sql.

Messages can be applied in any order and any number of times.
RQ calls `apply` directly, with kind = "rq" and job = "feed_records.apply".
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

UPSERT = """
    INSERT INTO feed_records (feed, key, version, record) VALUES (?, ?, ?, ?)
    ON CONFLICT (feed, key) DO UPDATE SET version = excluded.version, record = excluded.record
    WHERE excluded.version > feed_records.version
"""
COUNT_PART = "INSERT INTO feed_parts (feed, version, part, parts) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
NOTE_END = "INSERT INTO feed_ends (feed, version) VALUES (?, ?) ON CONFLICT DO NOTHING"
END_TYPES = ("feed.removed", "feed.gone", "feed.unlisted")


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(os.environ.get("APP_DATABASE", "app.db"), timeout=30)) as db, db:
        yield db


def note_end(message: dict[str, Any]) -> None:
    """The views then hide the feed's records, until a later version has sent all of it."""
    with transaction() as db:
        db.execute(NOTE_END, (message["feed"], message["version"]))


def apply(message: dict[str, Any]) -> None:
    if message["type"] in END_TYPES:
        note_end(message)
    if message["type"] != "changes":
        return

    feed, version = message["feed"], message["version"]
    # Sort the rows so that concurrent jobs lock them in the same order.
    rows = sorted(
        (feed, change["key"], version, None if change["op"] == "removed" else json.dumps(change["record"]))
        for change in message["changes"]
    )
    with transaction() as db:
        db.executemany(UPSERT, rows)
        if message["reason"] != "scan":
            db.execute(COUNT_PART, (feed, version, message["part"], message["parts"]))
