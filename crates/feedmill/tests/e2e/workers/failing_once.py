"""The example job, which fails the first time that it is given changes."""

import os
from pathlib import Path
from typing import Any

import feed_records


def apply(message: dict[str, Any]) -> None:
    failed = Path(os.environ["FAILED_FILE"])
    if message["type"] == "changes" and not failed.exists():
        failed.touch()
        raise ConnectionError("the app's database is restarting")
    feed_records.apply(message)
