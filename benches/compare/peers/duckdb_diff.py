"""Keyed diff of two generated CSV or JSON feeds with DuckDB. Usage: duckdb_diff.py OLD NEW."""

import json
import sys
from pathlib import Path

import duckdb

# The generator's fields. Naming them spares DuckDB its detection.
COLUMNS = [
    "id",
    "name",
    "link",
    "image",
    "additional_imageurl",
    "category",
    "price_with_vat",
    "vat",
    "manufacturer",
    "mpn",
    "ean",
    "availability",
    "quantity",
    "description",
]
TYPES = json.dumps(dict.fromkeys(COLUMNS, "VARCHAR")).replace('"', "'")
TABLES = {
    ".csv": "read_csv(?, header=true, all_varchar=true, delim=',', quote='\"', escape='\"')",
    ".json": f"read_json(?, format='array', columns={TYPES})",
    ".jsonl": f"read_json(?, format='newline_delimited', columns={TYPES})",
}

table = TABLES[Path(sys.argv[1]).suffix]
differs = " or ".join(f"o.{name} is distinct from n.{name}" for name in COLUMNS)

db = duckdb.connect()
db.execute("set enable_progress_bar=false; set preserve_insertion_order=false")
query = f"select o.*, n.* from {table} o full outer join {table} n on o.id = n.id where {differs}"
for row in db.execute(query, sys.argv[1:3]).fetchall():
    old, new = row[0], row[len(COLUMNS)]
    print("added" if old is None else "removed" if new is None else "updated", new or old)
