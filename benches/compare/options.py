"""What the command line chose, and the folder and feeds that all cases share."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .data import Library


@dataclass(frozen=True)
class Options:
    # The chosen Feedmills by tool name: "feedmill", "baseline", both or neither.
    binaries: Mapping[str, Path]
    # The folder of the peers that are built with Feedmill.
    built: Path
    folder: Path
    feeds: Library
    tools: Sequence[str]
    runs: int
    scale: float
    # How many rescans the history cases make, if not their own number.
    scans: int | None = None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)


class Scenario(Protocol):
    """A case that sets up its own work and prints its own report."""

    @property
    def name(self) -> str: ...

    @property
    def about(self) -> str: ...

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        """The names for scripts/install, when only these tools run."""

    def run(self, options: Options) -> Iterator[str]: ...
