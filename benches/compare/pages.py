"""One catalogue as an API's pages, beside the same in one file."""

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .data import Recipe
from .measure import Usage, measure, median
from .options import Options
from .report import verdict
from .servers import NEEDS, Nginx, nginx
from .tools import check_first_scan
from .truth import Truth

PAGES = 2000
MAX_CPU = 1.5
MAX_GROWTH = 12
MAX_MIB = 64


@dataclass(frozen=True)
class Source:
    name: str
    # The file that nginx serves first.
    path: str
    truth: Truth


class Pages:
    name = "pages"
    about = "a first scan of 200,000 products as JSON over TLS, in 2,000 linked pages and in one file"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return NEEDS

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        recipe, pages = Recipe("csv").scaled(options.scale), max(10, round(PAGES * options.scale))
        with options.scratch() as folder, nginx(folder) as server:
            sources = [
                publish("one file", recipe, 1, folder, options),
                publish("pages", recipe, pages, folder, options),
                publish("a tenth", recipe.scaled(0.1), pages // 10, folder, options),
            ]
            runs = [[scan(source, server, options) for source in sources] for _ in range(options.runs)]
        whole, paged, tenth = (median(column) for column in zip(*runs, strict=True))
        for source, usage in zip(sources, (whole, paged, tenth), strict=True):
            yield f"{source.name}: {usage.wall:.2f} s, {usage.cpu:.2f} CPU s, {usage.peak_mib:.0f} MiB"
        cpu, growth = paged.cpu / whole.cpu, paged.wall / tenth.wall
        yield verdict(f"at most {MAX_CPU}x the CPU of one file ({cpu:.2f}x)", met=cpu <= MAX_CPU)
        yield verdict(f"under {MAX_MIB} MiB", met=paged.peak_mib <= MAX_MIB)
        yield verdict(f"at most {MAX_GROWTH}x the time of a tenth ({growth:.1f}x)", met=growth <= MAX_GROWTH)


def publish(name: str, recipe: Recipe, pages: int, folder: Path, options: Options) -> Source:
    """Each page links to the next in its body, so Feedmill must look into every one."""
    feeds, stem = options.feeds.get(recipe), name.replace(" ", "-")
    with feeds.new.open(encoding="utf-8", newline="") as lines:
        products = list(csv.DictReader(lines))
    for page in range(pages):
        part = products[page * len(products) // pages : (page + 1) * len(products) // pages]
        link = f"/{stem}-{page + 1}.json" if page + 1 < pages else None
        body = json.dumps({"products": part, "next": link}, ensure_ascii=False)
        (folder / f"{stem}-{page}.json").write_text(body, encoding="utf-8")
    return Source(name, f"{stem}-0.json", feeds.truth)


def scan(source: Source, server: Nginx, options: Options) -> Usage:
    with options.scratch() as folder:
        config, output = folder / "feedmill.toml", folder / "output"
        config.write_text(f"database = 'state.db'\n[fetch]\nca_file = '{server.ca_file}'\n")
        url = f"https://127.0.0.1:{server.port}/{source.path}"
        flags = [] if source.name == "one file" else ["--pages", "auto"]
        command = [str(options.binaries["feedmill"]), "scan", url, "--config", str(config), *flags]
        usage = measure(command, output, 0)
        with output.open(encoding="utf-8") as lines:
            if fault := check_first_scan(lines, source.truth):
                raise RuntimeError(f"wrong answer: {fault}")
        return usage
