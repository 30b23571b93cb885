"""Keyed diff of two generated CSV feeds with DuckDB. Usage: duckdb_diff.py OLD NEW."""

import sys
from pathlib import Path

import duckdb

with Path(sys.argv[1]).open(encoding="utf-8") as file:
    columns = file.readline().strip().split(",")
table = "read_csv(?, header=true, all_varchar=true, delim=',', quote='\"', escape='\"')"
differs = " or ".join(f"o.{name} is distinct from n.{name}" for name in columns)

db = duckdb.connect()
db.execute("set enable_progress_bar=false; set preserve_insertion_order=false")
query = f"select o.*, n.* from {table} o full outer join {table} n on o.id = n.id where {differs}"
for row in db.execute(query, sys.argv[1:3]).fetchall():
    old, new = row[0], row[len(columns)]
    print("added" if old is None else "removed" if new is None else "updated", new or old)
