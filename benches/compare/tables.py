"""Tables of other kinds than the generator's catalogue: a stock file, and a Shopify export."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from .truth import Truth

Row = dict[str, str]
SIZES = ("S", "M", "L", "XL")
WORDS = ("cotton", "linen", "classic", "slim", "shirt", "jacket", "summer", "organic", "navy", "washed")


@dataclass(frozen=True)
class Table:
    # Makes the rows of the product with a number. Its key is in the first column.
    product: Callable[[int, Random], list[Row]]
    # The column of whole numbers that an update raises, in one row of the product.
    stock: str

    def write(self, old: Path, new: Path, products: int, churn: float) -> Truth:
        """As in the generator, a tenth of the churn adds products, a tenth removes, and the rest updates."""
        random = Random(1)
        truth = Truth(products=products, added=[], updated=[], removed=[], fields={})
        with old.open("w", newline="") as old_file, new.open("w", newline="") as new_file:
            before, after = (csv.writer(file, lineterminator="\n") for file in (old_file, new_file))
            for writer in (before, after):
                writer.writerow(self.product(0, random)[0])
            for number in range(products):
                rows, fate = self.product(number, random), random.random() / churn
                key = next(iter(rows[0].values()))
                if fate < 0.1:
                    truth["added"].append(key)
                else:
                    before.writerows(row.values() for row in rows)
                if 0.1 <= fate < 0.2:
                    truth["removed"].append(key)
                    truth["products"] -= 1
                    continue
                if 0.2 <= fate < 1:
                    row = random.choice(rows)
                    change = {"old": row[self.stock], "new": str(int(row[self.stock]) + 1)}
                    row[self.stock] = change["new"]
                    truth["updated"].append(key)
                    # A variant's stock goes by its SKU.
                    truth["fields"][key] = {row.get("Variant SKU", self.stock): change}
                after.writerows(row.values() for row in rows)
        return truth


def stock_row(number: int, random: Random) -> list[Row]:
    price = f"{random.uniform(100, 999):.2f}"
    return [{"sku": f"SKU-{number:07}", "quantity": str(random.randrange(1000)), "price": price}]


def shopify_rows(number: int, random: Random) -> list[Row]:
    handle, price = f"style-{number}", f"{random.uniform(5, 200):.2f}"
    first = {
        "Title": " ".join(random.sample(WORDS, 3)).title(),
        "Body (HTML)": f"<p>{', '.join(random.choices(WORDS, k=20))}</p>",
        "Vendor": random.choice(("Nord", "Kyma", "Orion")),
        "Image Src": f"https://cdn.shop.example/files/{handle}.jpg",
        "Option1 Name": "Size",
    }
    return [
        {
            "Handle": handle,
            **(first if size == SIZES[0] else dict.fromkeys(first, "")),
            "Option1 Value": size,
            "Variant SKU": f"{number}-{size}",
            "Variant Inventory Tracker": "shopify",
            # Never 0, so that an update leaves the availability as it was.
            "Variant Inventory Qty": str(random.randrange(1, 200)),
            "Variant Inventory Policy": "deny",
            "Variant Price": price,
        }
        for size in SIZES
    ]


TABLES = {"stock": Table(stock_row, "quantity"), "shopify": Table(shopify_rows, "Variant Inventory Qty")}
