"""The results, as Markdown that also reads well on a terminal."""

import os
import platform
from collections.abc import Iterator, Mapping

from .cases import Case, Target
from .data import Recipe
from .measure import Usage
from .tools import Tool

COLUMNS = ("Tool     ", "Wall s", " CPU s", "Peak MiB", "Wall ratio", "CPU ratio")
BAR_WIDTH = 50


def heading(runs: int) -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores. Median times and highest peak "
        f"of {runs} runs.\nRatios are to Feedmill. Every answer was checked against the truth."
    )


def table(case: Case, recipe: Recipe, results: Mapping[Tool, Usage]) -> str:
    ours = results.get(case.feedmill)
    rule = ["-" * len(COLUMNS[0]), *("-" * (len(column) - 1) + ":" for column in COLUMNS[1:])]
    rows = [list(COLUMNS), rule]
    for tool, usage in results.items():
        figures = [f"{usage.wall:.3f}", f"{usage.cpu:.3f}", f"{usage.peak_mib:.0f}"]
        ratios = [f"{usage.wall / ours.wall:.2f}x", f"{usage.cpu / ours.cpu:.2f}x"] if ours else ["", ""]
        rows.append([tool.name.ljust(len(COLUMNS[0])), *figures, *ratios])
    lines = ["", f"{case.name}: {recipe}", ""]
    for row in rows:
        cells = (cell.rjust(len(column)) for cell, column in zip(row, COLUMNS, strict=True))
        lines.append(f"| {' | '.join(cells)} |")
    # The targets are set for the full size.
    if ours and recipe == case.recipe:
        lines += ["", verdict(f"under {case.max_mib:g} MiB", met=ours.peak_mib < case.max_mib)]
        if case.max_stored:
            target = f"a database at most {case.max_stored:g}x the file ({ours.stored:.2f}x)"
            lines.append(verdict(target, met=ours.stored <= case.max_stored))
        peers = {tool.name: usage for tool, usage in results.items()}
        lines += (speed_verdict(it, ours, peers.get(it.peer)) for it in case.targets)
    return "\n".join(lines)


def speed_verdict(target: Target, ours: Usage, theirs: Usage | None) -> str:
    times, peer = target.times, f"{target.peer} in {target.clock} time"
    wanted = f"{times:g}x {peer}" if times >= 1 else f"within {1 / times:g}x of {peer}"
    if not theirs:
        return f"- Target {wanted}: not measured"
    speedup = theirs.cpu / ours.cpu if target.clock == "CPU" else theirs.wall / ours.wall
    return verdict(f"{wanted} ({speedup if times >= 1 else 1 / speedup:.2f}x)", met=speedup >= times)


def chart(measured: Mapping[Case, Mapping[Tool, Usage]]) -> str:
    """Wall times as bars, each case to its own scale."""
    lines = ["", "```"]
    for case, results in measured.items():
        longest = max(usage.wall for usage in results.values())
        lines.append(case.name)
        for tool, usage in results.items():
            whole, part = divmod(max(1, round(usage.wall / longest * BAR_WIDTH * 8)), 8)
            lines.append(f"  {tool.name:<10}{usage.wall:7.3f} s {'█' * whole}{' ▏▎▍▌▋▊▉'[part]}".rstrip())
    return "\n".join([*lines, "```"])


def against_baseline(figures: Mapping[str, Mapping[str, float | None]]) -> Iterator[str]:
    """Given each tool's named figures, divide the baseline's by Feedmill's, as the tables do for peers."""
    if "feedmill" in figures and "baseline" in figures:
        pairs = ((name, figures["baseline"][name], ours) for name, ours in figures["feedmill"].items())
        ratios = (
            f"{name} {theirs / ours:.2f}x" if ours and theirs is not None else f"{name} unknown"
            for name, theirs, ours in pairs
        )
        yield f"\n- Baseline's ratio to Feedmill: {', '.join(ratios)}"


def verdict(target: str, *, met: bool, scale: float = 1) -> str:
    """The targets are set for the full size, so a verdict at any other says so."""
    size = "" if scale == 1 else f" at scale {scale:g}"
    return f"- Target {target}: {'met' if met else 'MISSED'}{size}"
