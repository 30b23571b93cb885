"""Inspecting, comparing and scanning a feed of each shape. The floor is one pass of the usual parser."""

from collections.abc import Callable
from functools import partial

from ..client import Message
from .bench import API, COMMAND_LINE, REDIS, Bench, has, lines
from .shapes import SHAPES, Shape, changed


def time_all(bench: Bench, size: int) -> None:
    for shape in SHAPES:
        time_shape(bench, shape, shape.records(size))


def has_stats(**stats: int) -> Callable[[Message], bool]:
    wanted = {"added": 0, "updated": 0, "removed": 0, **stats}
    return lambda finished: all(finished["stats"][name] == count for name, count in wanted.items())


def time_shape(bench: Bench, shape: Shape, count: int) -> None:
    old, new = (shape.file(bench.shared, count, version) for version in (0, 1))
    feed, name = shape.write.__name__, f"{shape.write.__name__}.{shape.extension}"
    one_pass = bench.pass_seconds(old, count // shape.expansion)
    is_rescan = has_stats(updated=changed(count))

    def scan() -> Message:
        bench.run(f"scan {feed}")
        return bench.last_message()

    bench.read_command(f"inspect {shape.name}", f"inspect {old} {shape.flags}", has("detected"), one_pass)
    diff = f"diff {old} {new} {shape.flags}"
    bench.read_command(f"diff {shape.name}", diff, lines(changed(count)), 2 * one_pass, status=1)
    bench.run(f"feeds add {feed} {bench.publish(old, name)} --every never {shape.flags}")
    bench.time(f"first scan of {shape.name}", COMMAND_LINE, scan, has_stats(added=count), one_pass)
    bench.publish(new, name)
    bench.time(f"rescan {shape.name}", COMMAND_LINE, scan, is_rescan, one_pass)
    with bench.daemon():
        for interface, version in ((REDIS, old), (API, new)):
            bench.publish(version, name)
            rescan = partial(bench.ask, interface, {"op": "scan", "feed": feed})
            bench.time(f"rescan {shape.name}", interface, rescan, is_rescan, one_pass)
    bench.run(f"feeds remove {feed}")
    bench.drop_messages()
