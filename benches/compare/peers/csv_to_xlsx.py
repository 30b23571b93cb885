"""Save a CSV feed as Excel would, with shared strings and numbers. Usage: csv_to_xlsx.py FROM TO."""

import csv
import sys
from pathlib import Path

from xlsxwriter import Workbook

NUMBERS = {"id", "price_with_vat", "vat", "ean", "quantity"}

with Path(sys.argv[1]).open(encoding="utf-8", newline="") as source, Workbook(sys.argv[2]) as workbook:
    sheet, rows = workbook.add_worksheet(), csv.reader(source)
    header = next(rows)
    sheet.write_row(0, 0, header)
    for number, row in enumerate(rows, 1):
        for column, (name, value) in enumerate(zip(header, row, strict=True)):
            if value and name in NUMBERS:
                sheet.write_number(number, column, float(value))
            elif value:
                sheet.write_string(number, column, value)
