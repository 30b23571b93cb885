"""Gives a binary a mix of everyday work, from which scripts/pgo takes a profile."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from . import daemon, files


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/pgo train", description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.absolute()
    # The builder's own settings must not lead the training to a real database, Redis or proxy.
    for name in list(os.environ):
        if name.startswith(("FEEDMILL_", "OTEL_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    for name, train in (("files", files.train), ("daemon", daemon.train)):
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="feedmill-training-") as folder:
            try:
                train(binary, Path(folder))
            except (OSError, RuntimeError) as error:
                sys.exit(f"training: {name}: {error}")
        print(f"training: {name} took {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
