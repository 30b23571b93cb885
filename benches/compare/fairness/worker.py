"""The app's worker: it takes messages from the stream, and notes what arrived and when."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..client import STREAM, Client, Message
from .load import BIG, LARGE

GROUP = "workers"
# A message names its type and its feed within this many bytes, ahead of its changes.
HEAD_BYTES = 300
LAST_SCANS = """
local scans = {}
for place, feed in ipairs(ARGV) do
    scans[place] = redis.call('HMGET', 'feedmill:feed:' .. feed, 'outcome', 'records')
end
return scans
"""


@dataclass(frozen=True)
class Arrival:
    """A change to a healthy feed. Its stamp is the time at which nginx served it."""

    stamp: str
    at: float


class Worker:
    """Its times are Unix times, so that they can be held against nginx's."""

    def __init__(self, client: Client, large: Iterable[str]) -> None:
        self.client = client
        self.arrivals: defaultdict[str, list[Arrival]] = defaultdict(list)
        # When each healthy scan was reported, and how many seconds late it had started.
        self.starts: list[tuple[float, float]] = []
        self.failures: list[Message] = []
        # The big feed's changes stay unread until the run is over, so that the worker keeps up.
        self.big_messages: list[bytes] = []
        self.big_done_at: float | None = None
        self.large_pending = list(large)
        self.large_done_at: float | None = None
        self.next_look = 0.0
        client.ask("XGROUP", "CREATE", STREAM, GROUP, "0", "MKSTREAM")

    def work(self) -> None:
        """Take the messages that wait, or wait a moment for some."""
        read = ("XREADGROUP", "GROUP", GROUP, "one", "COUNT", "200", "BLOCK", "100", "STREAMS", STREAM, ">")
        for _, entries in self.client.ask(*read) or ():
            now = time.time()
            for _, (_, data) in entries:
                head = data[:HEAD_BYTES]
                if b'"type":"changes"' in head and b'"feed":"%b"' % BIG.encode() in head:
                    self.big_messages.append(data)
                else:
                    self.note(json.loads(data), now)
            self.client.ask("XACK", STREAM, GROUP, *(entry.decode() for entry, _ in entries))
        if self.large_pending and time.time() >= self.next_look:
            self.look_at_large()
            self.next_look = time.time() + 0.5

    def note(self, message: Message, now: float) -> None:
        feed = message.get("feed", "")
        match message["type"]:
            case "changes" if feed.startswith("healthy-"):
                for change in message["changes"]:
                    is_first = not self.arrivals[feed]
                    if change["key"] == "steady" and message["reason"] == "first":
                        continue
                    if (change["op"], change["key"]) != ("added" if is_first else "updated", "changing"):
                        raise RuntimeError(f"wrong answer: {feed} has the change {change}")
                    self.arrivals[feed].append(Arrival(change["record"]["stamp"], now))
            case "scan.finished" if feed.startswith("healthy-"):
                self.starts.append((now, message["stats"]["late_ms"] / 1000))
            case "scan.finished" if feed == BIG:
                self.big_done_at = self.big_done_at or now
            # Giving up on a feed that trickles is no fault.
            case "scan.failed" if not feed.startswith("trickle-"):
                self.failures.append(message)
            case "changes" | "command.rejected":
                raise RuntimeError(f"wrong answer: {str(message)[:500]}")

    def look_at_large(self) -> None:
        """A baseline sends no message, so its scan shows only in its stats hash."""
        scans, pending = self.client.ask("EVAL", LAST_SCANS, "0", *self.large_pending), []
        for feed, (outcome, records) in zip(self.large_pending, scans, strict=True):
            if outcome in (None, b"failed"):
                pending.append(feed)
            elif int(records) != LARGE.products:
                raise RuntimeError(f"wrong answer: {feed} has {int(records)} records, not {LARGE.products}")
        self.large_pending = pending
        if not pending:
            self.large_done_at = time.time()

    def has_heard_from(self, feeds: Iterable[str], since: float) -> bool:
        """Whether each healthy feed has delivered a change that was served after that time."""
        return all(self.arrivals[feed] and float(self.arrivals[feed][-1].stamp) > since for feed in feeds)
