"""Made-up feeds in many layouts. None is a benchmark's, since that would flatter the profile."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from email.utils import formatdate
from random import Random
from xml.sax.saxutils import escape

ENGLISH = 'oak steel lamp garden with for and cordless drill 18V kit, rain-proof R&D 3/4" café set'
RUSSIAN = "дуб сталь лампа садовый для и под дрель набор, новый 220V LED «Зима» гарантия чехол Pro"


@dataclass(frozen=True)
class Item:
    id: int
    title: str
    text: str
    cents: int
    stock: int

    @property
    def price(self) -> str:
        return f"{self.cents / 100:.2f}"

    @property
    def link(self) -> str:
        return f"https://store.example/p/{self.id}"


def google(it: Item) -> str:
    return f"""    <item>
      <g:id>G{it.id}</g:id>
      <title>{escape(it.title)}</title>
      <description><![CDATA[<p>{it.text}</p>]]></description>
      <link>{it.link}?from=feed&amp;v=2</link>
      <g:image_link>{it.link}.webp</g:image_link>
      <g:price>{it.price} GBP</g:price>
      <g:availability>{"in stock" if it.stock else "out of stock"}</g:availability>
      <g:shipping><g:country>GB</g:country><g:price>3.50 GBP</g:price></g:shipping>
    </item>
"""


def offer(it: Item) -> str:
    params = "".join(f'<param name="P{no}">{it.id % (no + 7)}</param>' for no in range(it.id % 4))
    return (
        f'<offer id="{it.id}" available="true"><url>{it.link}</url><price>{it.price}</price>'
        f"<currencyId>RUB</currencyId><name>{escape(it.title)}</name><count>{it.stock}</count>"
        f"<description>{escape(it.text)}</description>{params}</offer>\r\n"
    )


def episode(it: Item) -> str:
    return (
        f'<item><guid isPermaLink="false">ep-{it.id}</guid><title>{escape(it.title)}</title>'
        f"<pubDate>{formatdate(1_500_000_000 + it.id * 3600)}</pubDate><description>{escape(it.text)}"
        f'</description><enclosure url="{it.link}.mp3" length="{it.cents}" type="audio/mpeg"/>'
        f"<itunes:duration>{it.stock}</itunes:duration></item>\n"
    )


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def wide_row(it: Item) -> str:
    return (
        f"A-{it.id},{quoted(it.title)},{it.price},{it.stock},{it.link},{it.link}.png,,new,{quoted(it.text)}\n"
    )


def excel_row(it: Item) -> str:
    return f"{it.id};{it.title};{it.price.replace('.', ',')};{it.stock};{quoted(it.text)}\r\n"


def short_row(it: Item) -> str:
    return f"{4_000_000 + it.id}\t{it.stock}\t{it.price}\n"


def variant_rows(it: Item) -> str:
    first = (
        f"item-{it.id},{quoted(it.title)},{quoted(it.text)},Colour,c0,V{it.id},{it.price},9,{it.link}.jpg\n"
    )
    others = (f"item-{it.id},,,,c{no},V{it.id}-{no},{it.price},{it.stock},\n" for no in range(1, it.id % 7))
    return first + "".join(others)


def json_object(it: Item) -> str:
    fields = {"id": it.id, "title": it.title, "body": it.text, "price": it.cents / 100, "url": it.link}
    more = {"stock": {"quantity": it.stock, "tracked": True}, "tags": it.title.split()[:2], "note": None}
    return json.dumps(fields | more, ensure_ascii=it.id % 8 == 0)


@dataclass(frozen=True)
class Layout:
    file: str
    head: str
    record: Callable[[Item], str]
    tail: str = ""
    separator: str = ""
    encoding: str = "utf-8"
    is_russian: bool = False

    def body(self, records: list[str]) -> bytes:
        body = (self.head + self.separator.join(records) + self.tail).encode(self.encoding)
        return gzip.compress(body, compresslevel=4) if self.file.endswith(".gz") else body


RSS = '<?xml version="1.0"?>\n<rss version="2.0" xmlns:{}>\n<channel><title>Training</title>\n'
YML = '<?xml version="1.0" encoding="{}"?>\r\n<yml_catalog><shop><name>Training</name><offers>\r\n'
GOOGLE = Layout("google.xml", RSS.format('g="http://base.google.com/ns/1.0"'), google, "</channel></rss>\n")
OFFERS = Layout("offers.xml", YML.format("utf-8"), offer, "</offers></shop></yml_catalog>", is_russian=True)
LEGACY_OFFERS = replace(OFFERS, head=YML.format("windows-1251"), encoding="cp1251")
PODCAST = Layout(
    "show.rss", RSS.format('itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"'), episode, GOOGLE.tail
)
WIDE = Layout("wide.csv", "sku,title,price,quantity,link,image,brand,condition,description\n", wide_row)
EXCEL = Layout(
    "excel.csv", "id;name;price;stock;description\r\n", excel_row, encoding="cp1251", is_russian=True
)
SHORT = Layout("short.tsv", "id\tstock\tprice\n", short_row)
VARIANTS = Layout(
    "variants.csv",
    "Handle,Title,Body (HTML),Option1 Name,Option1 Value,"
    "Variant SKU,Variant Price,Variant Inventory Qty,Image Src\n",
    variant_rows,
)
JSON = Layout("api.json", '{"data": {"items": [\n', json_object, "\n]}}", ",\n", is_russian=True)
JSON_LINES = Layout("lines.jsonl", "", json_object, "\n", "\n")


class Feed:
    """A feed that changes when it is told to."""

    def __init__(self, layout: Layout, size: int, seed: int) -> None:
        self.layout = layout
        self.random = Random(seed)
        self.words = (RUSSIAN if layout.is_russian else ENGLISH).split()
        self.made = 0
        self.records = [self.new_record() for _ in range(size)]

    def new_record(self) -> tuple[Item, str]:
        self.made += 1
        random = self.random
        title, text = (" ".join(random.choices(self.words, k=k)) for k in (4, random.randrange(2, 70)))
        item = Item(
            self.made, f"{self.made} {title}", text, random.randrange(600, 90_000), random.randrange(40)
        )
        return item, self.layout.record(item)

    def change(self, share: float) -> None:
        """Update that share of the records, and replace a few of those by new ones in other places."""
        random, records = self.random, self.records
        places = random.sample(range(len(records)), max(1, round(len(records) * share)))
        for place in places:
            old = records[place][0]
            item = replace(old, cents=old.cents + random.randrange(1, 50), stock=random.randrange(40))
            records[place] = item, self.layout.record(item)
        for place in places[: min(len(places) // 6, len(records) // 100)]:
            del records[place]
            records.insert(
                random.choice((0, len(records), random.randrange(len(records)))), self.new_record()
            )

    def shuffle(self) -> None:
        self.random.shuffle(self.records)

    def body(self) -> bytes:
        return self.layout.body([text for _, text in self.records])
