"""What a podcast app pays for a new episode of a long show, and for a notice about an unknown feed."""

import json
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from email.utils import formatdate

from .client import RESQUE_QUEUE, Client, own_redis
from .data import ROOT
from .measure import measure, median
from .node import Node
from .options import Options
from .report import verdict

EPISODES = 3_000
NOTES = (
    "<p>We talk about <a href='https://show.example/notes'>the week</a>, and answer your questions.</p>" * 12
)
PEER = (".tools/python/bin/python", "benches/compare/peers/feedparser_entries.py")
FLEETS = (100, 1_000_000)
NOTICES = 500
# What the medians of two equal fleets differ by.
NOISE = 1.1


class NewEpisode:
    name = "new-episode"
    about = "a scan that finds one new episode among 3,000, beside feedparser reading the feed"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ("feedparser",)

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        with options.scratch() as folder:
            feed, output, ours, theirs = folder / "show.xml", folder / "output", [], []
            scan = [str(options.binaries["feedmill"]), "scan", str(feed), "--db", str(folder / "state.db")]
            feed.write_text(show(EPISODES - 1))
            measure(scan, output, 0)
            for count in range(EPISODES, EPISODES + options.runs):
                feed.write_text(show(count))
                ours.append(measure(scan, output, 0))
                changes = [(it["op"], it["key"]) for it in map(json.loads, output.read_text().splitlines())]
                theirs.append(measure([*(str(ROOT / path) for path in PEER), str(feed)], output, 0))
                if changes != [("added", f"episode-{count}")] or int(output.read_text()) != count:
                    raise RuntimeError(f"wrong answer: {changes[:3]} and {output.read_text()}")
        cpu, peer = median(ours).cpu, median(theirs).cpu
        yield f"Feedmill {cpu:.3f} CPU s, feedparser {peer:.2f} CPU s."
        yield verdict(f"at most a tenth of feedparser's CPU (1/{peer / cpu:.0f})", met=cpu <= peer / 10)


def show(episodes: int) -> str:
    items = (
        f"<item><guid>episode-{no}</guid><title>Episode {no}</title><link>https://show.example/{no}</link>"
        f"<pubDate>{formatdate(1_400_000_000 + no * 86_400)}</pubDate>"
        f"<description><![CDATA[{no}{NOTES}]]></description><itunes:duration>{no}</itunes:duration>"
        f"<enclosure url='https://cdn.example/{no}.mp3' type='audio/mpeg' length='{no}000'/></item>\n"
        for no in range(episodes, 0, -1)
    )
    root = "<rss version='2.0' xmlns:itunes='http://www.itunes.com/dtds/podcast-1.0.dtd'>"
    return f"{root}<channel><title>Show</title>{''.join(items)}</channel></rss>"


class Notice:
    name = "notice"
    about = "a `scan` command for an unknown URL among 100 feeds and among a million, in turn"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ("redis",)

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        sizes, clients = [max(1, round(size * options.scale)) for size in FLEETS], []
        with ExitStack() as stack:
            for size in sizes:
                node = Node(options.binaries["feedmill"], stack.enter_context(options.scratch()))
                clients.append(stack.enter_context(own_redis(node.folder)))
                sink = f"kind = 'resque'\nurl = 'redis://127.0.0.1:{clients[-1].port}'\njob = 'Apply'"
                (node.folder / "feedmill.toml").write_text(f"database = 'state.db'\n[sink]\n{sink}\n")
                node.import_feeds(
                    [f"https://show-{no}.example/rss" for no in range(size)], "--every", "never"
                )
                stack.enter_context(node.daemon())
            times = [[notice(client, turn) for client in clients] for turn in range(NOTICES)]
        small, large = (statistics.median(column) for column in zip(*times, strict=True))
        yield f"Among {sizes[0]:,} and {sizes[1]:,} feeds: {small * 1000:.2f} and {large * 1000:.2f} ms."
        yield verdict(f"no longer in the large fleet ({large / small:.2f}x)", met=large <= small * NOISE)


def notice(client: Client, turn: int) -> float:
    started = time.perf_counter()
    client.send({"op": "scan", "url": f"https://other-{turn}.example/rss", "request": turn})
    job = client.ask("BLPOP", RESQUE_QUEUE, "60")
    wall = time.perf_counter() - started
    answer = json.loads(job[1])["args"][0] if job else {}
    if (answer.get("code"), answer.get("request")) != ("unknown_feed", turn):
        raise RuntimeError(f"wrong answer: {answer}")
    return wall
