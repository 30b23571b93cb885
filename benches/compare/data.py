"""Feeds with a known difference, from the generator that the tests use."""

import gzip
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .tables import TABLES
from .truth import Truth

ROOT = Path(__file__).resolve().parents[2]
CODE_PAGE = "windows-1253"


@dataclass(frozen=True)
class Recipe:
    # One of the generator's formats, "xlsx", or a name in `TABLES`.
    format: str
    products: int = 200_000
    churn: float = 0.01
    shuffle: bool = False
    gzip: bool = False
    # Every XML record has an `updated_at` that differs between the versions.
    stamp: bool = False
    # The text, much of which is Greek, is in `CODE_PAGE`.
    legacy: bool = False

    def scaled(self, times: float) -> "Recipe":
        return replace(self, products=max(1, round(self.products * times)))

    def __str__(self) -> str:
        traits = {
            "shuffled": self.shuffle,
            "gzipped": self.gzip,
            "every timestamp changed": self.stamp,
            f"in {CODE_PAGE}": self.legacy,
        }
        more = "".join(f", {trait}" for trait, is_so in traits.items() if is_so)
        return f"{self.products:,} products, {self.format.upper()}, {self.churn:.0%} churn{more}"


@dataclass(frozen=True)
class Feeds:
    old: Path
    new: Path
    truth: Truth


def generate(recipe: Recipe, folder: Path) -> Feeds:
    if table := TABLES.get(recipe.format):
        old, new = folder / "old.csv", folder / "new.csv"
        return Feeds(old, new, table.write(old, new, recipe.products, recipe.churn))
    cargo = ["cargo", "run", "--quiet", "--locked", "--release", "--package=feedmill-testkit"]
    options = ["--format", recipe.format, "--products", str(recipe.products), "--churn", str(recipe.churn)]
    if recipe.shuffle:
        options.append("--shuffle")
    subprocess.run(
        [*cargo, "--no-default-features", "--example=generate", "--", folder, *options], cwd=ROOT, check=True
    )
    truth = json.loads((folder / "truth.json").read_bytes())
    truth["products"] = recipe.products + len(truth["added"]) - len(truth["removed"])
    old, new = folder / f"old.{recipe.format}", folder / f"new.{recipe.format}"
    return Feeds(old, new, truth)


def derive(plain: Feeds, recipe: Recipe, folder: Path) -> Feeds:
    """Copy plain feeds with the timestamps, the encoding and the packing that the recipe asks for."""

    def copy(hour: int, source: Path) -> Path:
        body = source.read_bytes()
        if recipe.stamp:
            stamp = f"<updated_at>2026-01-12T0{hour}:00:00Z</updated_at>\n</product>"
            body = body.replace(b"</product>", stamp.encode())
        if recipe.legacy:
            body = body.decode().replace('encoding="UTF-8"', f'encoding="{CODE_PAGE}"', 1).encode(CODE_PAGE)
        (folder / source.name).write_bytes(gzip.compress(body, compresslevel=6) if recipe.gzip else body)
        return folder / source.name

    with ThreadPoolExecutor() as pool:
        old, new = pool.map(copy, (0, 1), (plain.old, plain.new))
    return Feeds(old, new, plain.truth)


def to_workbook(plain: Feeds, folder: Path) -> Feeds:
    def save(source: Path) -> Path:
        script, workbook = ROOT / "benches/compare/peers/csv_to_xlsx.py", folder / f"{source.stem}.xlsx"
        subprocess.run([ROOT / ".tools/python/bin/python", script, source, workbook], check=True)
        return workbook

    with ThreadPoolExecutor() as pool:
        old, new = pool.map(save, (plain.old, plain.new))
    return Feeds(old, new, plain.truth)


class Library:
    """Makes each recipe's feeds once. All cases share them, so none may change or move the files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.made: dict[Recipe, Feeds] = {}

    def get(self, recipe: Recipe) -> Feeds:
        if recipe not in self.made:
            folder = Path(tempfile.mkdtemp(dir=self.folder))
            plain = replace(recipe, gzip=False, stamp=False, legacy=False)
            if recipe.format == "xlsx":
                self.made[recipe] = to_workbook(self.get(replace(recipe, format="csv")), folder)
            elif recipe == plain:
                self.made[recipe] = generate(recipe, folder)
            else:
                self.made[recipe] = derive(self.get(plain), recipe, folder)
            # Writing the files back to disk must not be charged to the first tool.
            os.sync()
        return self.made[recipe]
