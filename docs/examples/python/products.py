"""Upserts the products of feeds with shape = "product" into the `products` table of schema.sql in PostgreSQL.

Messages can be applied in any order and any number of times.
RQ calls `apply` directly, with kind = "rq" and job = "products.apply".
"""

import json
import os
from typing import Any

import psycopg

COLUMNS = (
    *("version", "is_removed", "item_group_id", "title", "link", "image_link", "brand", "gtin", "mpn"),
    *("price", "sale_price", "sale_starts", "sale_ends", "currency", "availability"),
    *("shipping", "attributes"),
)
# PostgreSQL gives each field its column's type, and makes an absent one null.
UPSERT = f"""
    INSERT INTO products (shop, id, {", ".join(COLUMNS)})
    SELECT shop, id, {", ".join(COLUMNS)} FROM jsonb_populate_recordset(NULL::products, %s::jsonb)
    ON CONFLICT (shop, id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in COLUMNS)}
    WHERE excluded.version > products.version
"""
COUNT_PART = """
    INSERT INTO feed_parts (feed, version, part, parts) VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING
"""
NOTE_END = "INSERT INTO feed_ends (feed, version) VALUES (%s, %s) ON CONFLICT DO NOTHING"
END_TYPES = ("feed.removed", "feed.gone", "feed.unlisted")


def apply(message: dict[str, Any]) -> None:
    if message["type"] not in ("changes", *END_TYPES):
        return

    shop, version = message["feed"], message["version"]
    with psycopg.connect(os.environ["DATABASE_URL"]) as db:
        if message["type"] in END_TYPES:
            db.execute(NOTE_END, (shop, version))
            return
        # Sort the rows so that concurrent jobs lock them in the same order.
        changes = sorted(message["changes"], key=lambda change: change["key"])
        db.execute(UPSERT, (json.dumps([row(shop, version, change) for change in changes]),))
        if message["reason"] != "scan":
            db.execute(COUNT_PART, (shop, version, message["part"], message["parts"]))


def row(shop: str, version: int, change: dict[str, Any]) -> object:
    own = {"shop": shop, "id": change["key"], "version": version, "is_removed": change["op"] == "removed"}
    return without_nul(change["record"] | own)


def without_nul(value: object) -> object:
    """PostgreSQL refuses a NUL, and one would fail the whole batch."""
    if isinstance(value, str):
        return value.replace("\0", "")
    if isinstance(value, list):
        return [without_nul(item) for item in value]
    if isinstance(value, dict):
        return {without_nul(name): without_nul(item) for name, item in value.items()}
    return value
