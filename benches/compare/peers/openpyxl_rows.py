"""Count the products of a workbook with openpyxl's read-only mode. Usage: openpyxl_rows.py FILE."""

import sys

from openpyxl import load_workbook

rows = load_workbook(sys.argv[1], read_only=True, data_only=True).worksheets[0].iter_rows(values_only=True)
header = next(rows)
print(len({dict(zip(header, row, strict=False))["id"] for row in rows}))
