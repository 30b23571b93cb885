"""Applies Feedmill's messages to the tables of schema.sql.

Messages can be applied in any order and any number of times.
RQ calls `apply` directly, with kind = "rq" and job = "feed_records.apply".
"""

import json
import os
import sqlite3
from contextlib import closing
from typing import Any

UPSERT = """
    INSERT INTO feed_records (feed, key, version, record) VALUES (?, ?, ?, ?)
    ON CONFLICT (feed, key) DO UPDATE SET version = excluded.version, record = excluded.record
    WHERE excluded.version > feed_records.version
"""
COUNT_PART = "INSERT INTO feed_parts (feed, version, part, parts) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"


def apply(message: dict[str, Any]) -> None:
    if message["type"] != "changes":
        return

    feed, version = message["feed"], message["version"]
    # Sort the rows so that concurrent jobs lock them in the same order.
    rows = sorted(
        (feed, change["key"], version, None if change["op"] == "removed" else json.dumps(change["record"]))
        for change in message["changes"]
    )
    with closing(sqlite3.connect(os.environ.get("APP_DATABASE", "app.db"), timeout=30)) as db, db:
        db.executemany(UPSERT, rows)
        if message["reason"] != "scan":
            db.execute(COUNT_PART, (feed, version, message["part"], message["parts"]))
