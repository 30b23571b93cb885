"""For kind = "stream", with no job system.

Run `python stream_worker.py NAME`, and give each worker a different name.
"""

import json
import logging
import os
import sys

import feed_records
import redis

STREAM, GROUP = "feedmill:events", "app"

log = logging.getLogger(__name__)


def work(client: redis.Redis, name: str) -> None:
    try:
        client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise

    while True:
        # Claim entries that a worker took over a minute ago and never finished, then read new ones.
        entries = client.xautoclaim(STREAM, GROUP, name, min_idle_time=60_000, count=10)[1]
        for _, new in client.xreadgroup(GROUP, name, {STREAM: ">"}, count=10, block=1000):
            entries += new
        for entry_id, fields in entries:
            try:
                feed_records.apply(json.loads(fields[b"data"]))
            except Exception:
                # The entry stays pending, so it is claimed and tried again while the others go on.
                log.exception("could not apply the entry %s", entry_id)
            else:
                client.xack(STREAM, GROUP, entry_id)


if __name__ == "__main__":
    work(redis.Redis.from_url(os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"), protocol=2), sys.argv[1])
