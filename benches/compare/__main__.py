"""Run Feedmill and its peers in turn on the same feeds, check every answer, and print what each took.

Times drift between runs, so only the ratios within one run mean anything.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import delivery, long_run, polling, report
from .cases import CASES, Case
from .data import ROOT, Feeds, generate
from .measure import Usage, measure, median
from .tools import Tool


def main() -> int:
    args = parse_args()
    cases = [case for case in CASES if not args.case or case.name in args.case]
    chosen = {case.name: [t for t in case.tools() if not args.tool or t.name in args.tool] for case in cases}
    polls = [case for case in polling.CASES if not args.case or case.name in args.case]
    deliveries = [case for case in delivery.CASES if not args.case or case.name in args.case]
    needs = sorted({need for tools in chosen.values() for tool in tools for need in tool.needs})
    needs += polling.NEEDS if polls else ()
    needs += delivery.NEEDS if deliveries else ()
    if subprocess.run([ROOT / "scripts/install", "compiler", *needs], check=False).returncode:
        return 1

    # Not the system's temporary folder, which may be kept in memory.
    (ROOT / "target").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="compare-", dir=ROOT / "target") as folder:
        feeds = functools.cache(lambda recipe: generate(recipe, Path(tempfile.mkdtemp(dir=folder))))
        measured: dict[Case, dict[Tool, Usage]] = {}
        print(report.heading(args.runs), flush=True)
        for case in filter(lambda case: chosen[case.name], cases):
            recipe = case.recipe.scaled(args.scale)
            inputs = {tool: feeds(recipe.scaled(tool.share)) for tool in chosen[case.name]}
            measured[case] = run_case(case, inputs, args.feedmill, args.runs)
            print(report.table(case, recipe, measured[case]), flush=True)
        if measured:
            print(report.chart(measured), flush=True)
        if not args.case or long_run.NAME in args.case:
            print(*long_run.run(args.feedmill, Path(folder, long_run.NAME), args.scale), sep="\n", flush=True)
        tools = args.tool or (*polling.TOOLS, *delivery.TOOLS)
        options = polling.Options(args.feedmill, Path(folder), tools, args.runs, args.scale)
        for served in deliveries + polls:
            print(f"\n{served.name}: {served.about}\n", flush=True)
            try:
                print(*served.run(options), sep="\n", flush=True)
            except (OSError, RuntimeError) as error:
                sys.exit(f"{served.name}: {error}")
    return 0


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="just compare", description=__doc__)
    names = sorted({tool.name for case in CASES for tool in case.tools()} | {*polling.TOOLS, *delivery.TOOLS})
    cases = (
        [case.name for case in CASES]
        + [long_run.NAME]
        + [case.name for case in delivery.CASES + polling.CASES]
    )
    parser.add_argument("--case", action="append", choices=cases, help="only these")
    parser.add_argument("--tool", action="append", choices=names, help="only these")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of products or feeds")
    parser.add_argument("--runs", type=int, default=3, help="runs of each tool (default: %(default)s)")
    parser.add_argument("--feedmill", type=Path, default=ROOT / "target/dist/feedmill", help="the binary")
    args = parser.parse_args()
    if args.runs < 1 or args.scale <= 0:
        parser.error("--runs and --scale must be above 0")
    if "feedmill" in (args.tool or names) and not args.feedmill.is_file():
        parser.error(f"{args.feedmill} does not exist: run `cargo build --profile dist`")
    return args


def run_case(case: Case, inputs: Mapping[Tool, Feeds], feedmill: Path, runs: int) -> dict[Tool, Usage]:
    """Return each tool's median times and highest peak. Tools take turns, so that drift hits them alike."""
    samples: dict[Tool, list[Usage]] = {tool: [] for tool in inputs}
    for _ in range(runs):
        for tool, feeds in inputs.items():
            try:
                samples[tool].append(run_tool(tool, feeds, feedmill))
            except (OSError, RuntimeError) as error:
                sys.exit(f"{case.name}: {tool.name}: {error}")
    return {tool: median(usages) for tool, usages in samples.items()}


def run_tool(tool: Tool, feeds: Feeds, feedmill: Path) -> Usage:
    with tempfile.TemporaryDirectory(dir=feeds.old.parent) as folder:
        output = Path(folder, "output")
        paths = {"root": ROOT, "feedmill": feedmill, "old": feeds.old, "new": feeds.new, "scratch": folder}
        if tool.prepare:
            measure([word.format_map(paths) for word in tool.prepare.split()], output, 0)
        # What earlier runs left to be written to disk must not be charged to this one.
        output.unlink(missing_ok=True)
        os.sync()
        # Nor must any tool be charged for pages that the kernel dropped from its cache meanwhile.
        for path in (feeds.old, *Path(folder).glob("*.db"), feeds.new, feedmill):
            subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=False)
        usage = measure([word.format_map(paths) for word in tool.command.split()], output, tool.worst_status)
        with output.open(encoding="utf-8", newline="") as lines:
            if fault := tool.check(lines, feeds.truth):
                raise RuntimeError(f"wrong answer: {fault}")
        return usage


if __name__ == "__main__":
    sys.exit(main())
