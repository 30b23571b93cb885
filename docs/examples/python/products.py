"""Upserts the products of feeds with shape = "product" into the `products` table of schema.sql.

Messages can be applied in any order and any number of times.
RQ calls `apply` directly, with kind = "rq" and job = "products.apply".
"""

from typing import Any

from feed_records import COUNT_PART, END_TYPES, note_end, transaction

FIELDS = ("item_group_id", "title", "link", "image_link", "price", "sale_price", "currency", "availability")
COLUMNS = ("version", "is_removed", *FIELDS)
UPSERT = f"""
    INSERT INTO products (shop, id, {", ".join(COLUMNS)}) VALUES (?, ?, {", ".join("?" for _ in COLUMNS)})
    ON CONFLICT (shop, id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in COLUMNS)}
    WHERE excluded.version > products.version
"""


def apply(message: dict[str, Any]) -> None:
    if message["type"] in END_TYPES:
        note_end(message)
    if message["type"] != "changes":
        return

    shop, version = message["feed"], message["version"]
    # Sort the rows so that concurrent jobs lock them in the same order.
    changes = sorted(message["changes"], key=lambda change: change["key"])
    rows = [
        (shop, it["key"], version, it["op"] == "removed", *map(it["record"].get, FIELDS)) for it in changes
    ]
    with transaction() as db:
        db.executemany(UPSERT, rows)
        if message["reason"] != "scan":
            db.execute(COUNT_PART, (shop, version, message["part"], message["parts"]))
