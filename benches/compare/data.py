"""Feeds with a known difference, from the generator that the tests use."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

ROOT = Path(__file__).resolve().parents[2]


class Truth(TypedDict):
    added: list[str]
    updated: list[str]
    removed: list[str]
    # For each updated key and changed field, its "old" and "new" value.
    fields: dict[str, dict[str, dict[str, str]]]


@dataclass(frozen=True)
class Recipe:
    format: str
    products: int = 200_000
    churn: float = 0.01
    shuffle: bool = False

    def __str__(self) -> str:
        order = ", shuffled" if self.shuffle else ""
        return f"{self.products:,} products, {self.format.upper()}, {self.churn:.0%} churn{order}"


@dataclass(frozen=True)
class Feeds:
    old: Path
    new: Path
    truth: Truth


def generate(recipe: Recipe, folder: Path) -> Feeds:
    cargo = ["cargo", "run", "--quiet", "--locked", "--package=feedmill-testkit", "--no-default-features"]
    options = ["--format", recipe.format, "--products", str(recipe.products), "--churn", str(recipe.churn)]
    if recipe.shuffle:
        options.append("--shuffle")
    subprocess.run([*cargo, "--example=generate", "--", folder, *options], cwd=ROOT, check=True)
    truth = json.loads((folder / "truth.json").read_bytes())
    return Feeds(folder / f"old.{recipe.format}", folder / f"new.{recipe.format}", truth)
