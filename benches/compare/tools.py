"""How each tool is run, and how its answer is held against the truth."""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal

from .data import Recipe
from .tables import SIZES
from .truth import Truth

# The least price that the shaped scans keep.
MIN_PRICE = 5


@dataclass(frozen=True)
class Tool:
    name: str
    # Split at spaces, after which {root}, {feedmill}, {old}, {new} and {scratch} are filled in.
    command: str
    # Takes the lines of standard output and says what is wrong with them, if anything.
    check: Callable[[Iterable[str], Truth], str | None]
    # Names for scripts/install.
    needs: tuple[str, ...] = ()
    # A command that runs before each measured one.
    prepare: str = ""
    # The highest exit status that is not a failure.
    worst_status: int = 0
    # Its feeds have this share of the case's products.
    share: float = 1
    # It gets the same records in UTF-8 when the case has a legacy code page.
    needs_utf8: bool = False

    def input(self, recipe: Recipe) -> Recipe:
        return replace(recipe.scaled(self.share), legacy=recipe.legacy and not self.needs_utf8)


def check_keys(changes: Iterable[tuple[str, str]], truth: Truth) -> str | None:
    """Each (op, key) of the truth must be there exactly once."""
    lists = {"added": truth["added"], "updated": truth["updated"], "removed": truth["removed"]}
    got, want = Counter(changes), Counter((op, key) for op, keys in lists.items() for key in keys)
    for fault, wrong in (("missing", want - got), ("invented", got - want)):
        if wrong:
            return f"{wrong.total()} changes {fault}, such as {' '.join(next(iter(wrong)))}"
    return None


def check_feedmill(lines: Iterable[str], truth: Truth) -> str | None:
    """Unlike the peers, Feedmill answers for each changed field's old and new value too."""
    changes = []
    for change in map(json.loads, lines):
        changes.append((change["op"], change["key"]))
        previous, record = change.get("previous", {}), change["record"]
        fields = {name: {"old": old, "new": record.get(name)} for name, old in previous.items()}
        if fields != truth["fields"].get(change["key"], {}):
            return f"{change['op']} {change['key']} has the changed fields {fields}"
    return check_keys(changes, truth)


def check_grouped(lines: Iterable[str], truth: Truth) -> str | None:
    """A product of a Shopify export is one record, in one of whose rows the stock has changed."""
    changes = list(map(json.loads, lines))
    for change in changes:
        rows = change["record"]["rows"]
        stocks = {
            new["Variant SKU"]: {"old": old["Variant Inventory Qty"], "new": new["Variant Inventory Qty"]}
            for old, new in zip(change.get("previous", {}).get("rows", rows), rows, strict=False)
            if old != new
        }
        if len(rows) != len(SIZES) or stocks != truth["fields"].get(change["key"], {}):
            return f"{change['op']} {change['key']} has {len(rows)} rows and the changed stocks {stocks}"
    return check_keys(((change["op"], change["key"]) for change in changes), truth)


def check_expanded(lines: Iterable[str], truth: Truth) -> str | None:
    """Each variant of a Shopify export is a record, whose key is its handle and its SKU."""

    def variants(handles: list[str]) -> list[str]:
        return [f"{it}|{it.removeprefix('style-')}-{size}" for it in handles for size in SIZES]

    fields = {
        f"{handle}|{sku}": {"quantity": change}
        for handle, stocks in truth["fields"].items()
        for sku, change in stocks.items()
    }
    added, removed = variants(truth["added"]), variants(truth["removed"])
    products = truth["products"] * len(SIZES)
    return check_feedmill(
        lines, Truth(products=products, added=added, updated=list(fields), removed=removed, fields=fields)
    )


def check_workbook(lines: Iterable[str], truth: Truth) -> str | None:
    """A workbook keeps a number without its trailing zeros, so only the keys are held against the truth."""
    return check_keys(((change["op"], change["key"]) for change in map(json.loads, lines)), truth)


def check_first_scan(lines: Iterable[str], truth: Truth) -> str | None:
    changes = [(change["op"], change["key"]) for change in map(json.loads, lines)]
    added = {key for op, key in changes if op == "added"}
    is_whole = len(changes) == len(added) == truth["products"] and added.issuperset(truth["added"])
    return None if is_whole else f"{len(changes)} changes for {truth['products']} products"


def check_shaped(lines: Iterable[str], truth: Truth) -> str | None:
    """A few products are filtered out, and a price that crosses the limit turns an update into another op."""
    changes = {change["key"]: change["record"] for change in map(json.loads, lines)}
    changed = {*truth["added"], *truth["updated"], *truth["removed"]}
    if not changed.issuperset(changes) or len(changes) < 0.95 * len(changed):
        return f"{len(changes)} changes for {len(changed)} changed products"
    for key, fields in truth["fields"].items():
        price = Decimal(fields["price_with_vat"]["new"]) if "price_with_vat" in fields else 0
        if price >= MIN_PRICE and Decimal(changes.get(key, {}).get("price", 0)) != price:
            return f"{key} lacks its new price"
    return None


def check_shaped_first_scan(lines: Iterable[str], truth: Truth) -> str | None:
    records = (json.loads(line)["record"] for line in lines)
    whole = Counter(
        Decimal(it["price"]) >= MIN_PRICE and {"title", "link", "availability"} <= it.keys() for it in records
    )
    is_right = not whole[False] and 0.95 * truth["products"] <= whole[True] <= truth["products"]
    return None if is_right else f"{whole[True]} whole and {whole[False]} other products"


def check_count(lines: Iterable[str], truth: Truth) -> str | None:
    count = int(next(iter(lines)))
    return None if count == truth["products"] else f"{count} of {truth['products']} products"


def check_size(lines: Iterable[str], truth: Truth) -> str | None:
    """gzip's own checksum vouches for the bytes, so this only asks that there were enough of them."""
    size = int(next(iter(lines)))
    return None if size > 500 * truth["products"] else f"only {size} bytes"


def check_script(lines: Iterable[str], truth: Truth) -> str | None:
    """Our peer scripts start each line with the op and the key."""
    return check_keys(((op, key) for op, key, *_ in map(str.split, lines)), truth)


def check_qsv(lines: Iterable[str], truth: Truth) -> str | None:
    """qsv prints an old row after "-" and a new one after "+", so an update has both."""
    signs: defaultdict[str, str] = defaultdict(str)
    rows = csv.reader(lines)
    next(rows, None)
    for sign, key, *_ in rows:
        signs[key] += sign
    ops = {"+": "added", "-": "removed", "-+": "updated"}
    return check_keys(((ops.get(sign, sign), key) for key, sign in signs.items()), truth)


PYTHON = "{root}/.tools/python/bin/python"
PEERS = "{root}/benches/compare/peers"
SCAN = "{feedmill} scan --id shop --db {scratch}/state.db --output jsonl"

DIFF = Tool("feedmill", "{feedmill} diff {old} {new} --output jsonl", check_feedmill, worst_status=1)
RESCAN = Tool("feedmill", SCAN + " {new}", check_feedmill, prepare=SCAN + " {old}")
FIRST_SCAN = Tool("feedmill", SCAN + " {new}", check_first_scan)
IGNORING = SCAN + " --ignore updated_at"
RESCAN_IGNORING = Tool("feedmill", IGNORING + " {new}", check_feedmill, prepare=IGNORING + " {old}")
SHAPING = SCAN + ' --shape product --where {{"price":{{"gte":5}}}}'
SHAPED_RESCAN = Tool("feedmill", SHAPING + " {new}", check_shaped, prepare=SHAPING + " {old}")
UNGUARDED = SHAPING + " --guards []"
UNGUARDED_RESCAN = Tool("unguarded", UNGUARDED + " {new}", check_shaped, prepare=UNGUARDED + " {old}")
SHAPED_FIRST_SCAN = Tool("feedmill", SHAPING + " {new}", check_shaped_first_scan)
GROUPED_RESCAN = replace(RESCAN, check=check_grouped)
EXPANDING = SCAN + " --shape product --expand rows"
EXPANDED_RESCAN = Tool("feedmill", EXPANDING + " {new}", check_expanded, prepare=EXPANDING + " {old}")
QUICK_XML = Tool("quick-xml", "{root}/target/dist/bare-pass xml {new}", check_count)
INFLATE = Tool("inflate", "{root}/target/dist/bare-pass gzip {new}", check_size)
QSV = Tool("qsv", "qsv diff --key 0 {old} {new}", check_qsv, ("qsv",), needs_utf8=True)
DUCKDB = Tool("duckdb", f"{PYTHON} {PEERS}/duckdb_diff.py {{old}} {{new}}", check_script, ("duckdb",))
LXML = Tool("lxml", f"{PYTHON} {PEERS}/lxml_diff.py {{old}} {{new}}", check_script, ("lxml",))
OPENPYXL = Tool("openpyxl", f"{PYTHON} {PEERS}/openpyxl_rows.py {{new}}", check_count, ("openpyxl",))
WORKBOOK_RESCAN = replace(RESCAN, check=check_workbook, needs=("xlsxwriter",))
WORKBOOK_FIRST_SCAN = replace(FIRST_SCAN, needs=("xlsxwriter",))
NOKOGIRI = Tool("nokogiri", f"ruby {PEERS}/nokogiri_diff.rb {{old}} {{new}}", check_script, ("nokogiri",))


def as_baseline(tool: Tool) -> Tool:
    """The same commands and the same check, for the earlier Feedmill."""
    return replace(tool, name="baseline")


def as_plain(tool: Tool) -> Tool:
    """A scan without rules, as the peer of one that has them."""
    return replace(tool, name="plain")


def at_a_tenth(tool: Tool) -> Tool:
    """The same tool on a tenth of the products, as a peer that shows how its time grows."""
    return replace(tool, name="a-tenth", share=0.1)
