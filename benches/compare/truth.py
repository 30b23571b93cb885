"""The known difference between two versions of a feed."""

from typing import TypedDict


class Truth(TypedDict):
    products: int
    added: list[str]
    updated: list[str]
    removed: list[str]
    # For each updated key and changed field, its "old" and "new" value.
    fields: dict[str, dict[str, dict[str, str]]]
