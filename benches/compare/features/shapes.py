"""Feeds in the shapes that shops send. They share no code or seed with the other cases' generator."""

import gzip
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from random import Random

SEED = 20_270_102
VARIANTS = 40
# One record in this many has another price in each version.
CHANGING = 100
# One product in this many has a barcode whose check digit is wrong.
FAULTY = 50
COLUMNS = ("id", "title", "price", "link", "image_link", "availability", "brand", "gtin", "description")

Row = tuple[str, ...]


def phrases(count: int, length: int) -> list[str]:
    random = Random(SEED + length)
    syllables = [first + second for first in "bdfgklmnprstvzšñ" for second in "aeiouáö"]
    words = ["".join(random.choices(syllables, k=random.randint(1, 4))) for _ in range(5000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(random.choices(words, weights, k=length)) for _ in range(count)]


def key(no: int) -> str:
    return f"K{no * 7919 % 10_000_019:08}"


def changed(count: int) -> int:
    return len(range(0, count, CHANGING))


def price(no: int, version: int) -> str:
    """Of each `CHANGING` records, the one that changes is at a place that looks random."""
    first = no - no % CHANGING
    is_changing = no == first + first * 2_654_435_761 % 1009 % CHANGING
    cents = 1000 + no * 48_271 % 90_000 + version * is_changing
    return f"{cents // 100}.{cents % 100:02}"


def barcode(no: int) -> str:
    digits = f"59{no:010}"
    check = -sum(map(int, digits[0::2] + 3 * digits[1::2])) + (no % FAULTY == 0)
    return f"{digits}{check % 10}"


def products(count: int, version: int, words: int = 25) -> Iterator[Row]:
    titles, texts = phrases(4999, 4), phrases(2003, words)
    for no in range(count):
        link = f"https://shop.example/p/{key(no)}"
        title, text = f"{titles[no % 4999]} {no}", f"{texts[no % 2003]} {texts[no // 2003][:40]}"
        stock, brand = "in_stock" if no % 7 else "out_of_stock", titles[no % 97][:9]
        yield (
            key(no),
            title,
            f"{price(no, version)} EUR",
            link,
            f"{link}.jpg",
            stock,
            brand,
            barcode(no),
            text,
        )


def write_table(path: Path, names: Row, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(",".join(row) + "\n" for row in chain([names], rows))


def catalogue(path: Path, count: int, version: int) -> None:
    write_table(path, COLUMNS, products(count, version))


def stock(path: Path, count: int, version: int) -> None:
    write_table(
        path, ("id", "quantity"), ((key(no), price(no, version).replace(".", "")) for no in range(count))
    )


def xml(rows: Iterable[Row], description: str) -> Iterator[str]:
    fields = "".join(f"<{name}>{description if name == 'description' else '{}'}</{name}>" for name in COLUMNS)
    record = f"<product>{fields}</product>\n"
    return chain(["<products>\n"], (record.format(*row) for row in rows), ["</products>\n"])


def long_descriptions(path: Path, count: int, version: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(xml(products(count, version, 600), '<![CDATA[<p class="text">{}</p><br>]]>'))


def gzipped(path: Path, count: int, version: int) -> None:
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
        file.writelines(xml(products(count, version), "{}"))


def variants(path: Path, count: int, version: int) -> None:
    def variant(no: int) -> str:
        return f'{{"sku":"{key(no)}","price":"{price(no, version)}","size":"{no % VARIANTS}"}}'

    def product(first: int, row: Row) -> str:
        own = json.dumps({"id": first, "title": row[1], "description": row[-1]}, ensure_ascii=False)
        return f'{own[:-1]},"variants":[{",".join(map(variant, range(first, first + VARIANTS)))}]}}'

    rows = zip(range(0, count, VARIANTS), products(count, version), strict=False)
    path.write_text("[" + ",\n".join(product(first, row) for first, row in rows) + "]", encoding="utf-8")


def workbook(path: Path, count: int, version: int) -> None:
    """Every text is a shared string, as Excel saves it."""
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    strings: dict[str, int] = {}

    def relations(targets: dict[str, str]) -> str:
        each = (
            f'<Relationship Id="{kind}" Type="{kinds}/{kind}" Target="{to}"/>' for kind, to in targets.items()
        )
        package = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{package}">{"".join(each)}</Relationships>'

    def row(no: int, texts: Row) -> str:
        places = zip("ABCDEFGHI", (strings.setdefault(text, len(strings)) for text in texts), strict=True)
        cells = "".join(f'<c r="{column}{no}" t="s"><v>{place}</v></c>' for column, place in places)
        return f'<row r="{no}">{cells}</row>'

    rows = "".join(row(no, texts) for no, texts in enumerate(chain([COLUMNS], products(count, version)), 1))
    texts = "".join(f"<si><t>{text}</t></si>" for text in strings)
    sheet = '<sheets><sheet name="Products" sheetId="1" r:id="worksheet"/></sheets>'
    files = {
        "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>',
        "_rels/.rels": relations({"officeDocument": "xl/workbook.xml"}),
        "xl/workbook.xml": f'<workbook xmlns="{main}" xmlns:r="{kinds}">{sheet}</workbook>',
        "xl/_rels/workbook.xml.rels": relations(
            {"worksheet": "worksheets/sheet1.xml", "sharedStrings": "sharedStrings.xml"}
        ),
        "xl/worksheets/sheet1.xml": f'<worksheet xmlns="{main}"><sheetData>{rows}</sheetData></worksheet>',
        "xl/sharedStrings.xml": f'<sst xmlns="{main}">{texts}</sst>',
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in files.items():
            archive.writestr(name, text)


@dataclass(frozen=True)
class Shape:
    name: str
    extension: str
    write: Callable[[Path, int, int], None]
    # It has this share of a size's records, so that no file is larger than real ones are.
    share: float = 1
    flags: str = ""
    # How many records each of the file's own becomes.
    expansion: int = 1

    def records(self, size: int) -> int:
        return max(200, round(size * self.share / 200) * 200)

    def file(self, folder: Path, count: int, version: int) -> Path:
        """Both databases get the same file, which is written once."""
        path = folder / f"{self.write.__name__}-{count}-{version}.{self.extension}"
        if not path.exists():
            self.write(path, count, version)
        return path


CATALOGUE = Shape("products", "csv", catalogue, flags="--shape product")
STOCK = Shape("short rows", "csv", stock)
SHAPES = (
    STOCK,
    Shape("long descriptions", "xml", long_descriptions, share=0.1),
    Shape("many variants", "json", variants, flags="--expand variants", expansion=VARIANTS),
    Shape("a workbook", "xlsx", workbook, share=0.25),
    Shape("gzip", "xml.gz", gzipped),
)
