"""Run Feedmill and its peers in turn on the same feeds, check every answer, and print what each took.

Times drift between runs, so only the ratios within one run mean anything.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from . import (
    commands,
    console,
    delivery,
    fairness,
    features,
    held,
    history,
    long_run,
    pages,
    patch,
    podcasts,
    polling,
    pushed,
    report,
    routes,
    sftp,
    supplement,
    window_postgres,
)
from .cases import CASES, Case
from .data import ROOT, Feeds, Library
from .measure import Usage, measure, median
from .options import Options, Scenario
from .tools import Tool

SCENARIOS: tuple[Scenario, ...] = (
    long_run.LongRun(),
    *delivery.CASES,
    *routes.CASES,
    *polling.CASES,
    pages.Pages(),
    sftp.Sftp(),
    patch.Patch(),
    commands.Commands(),
    held.HeldScan(),
    *supplement.CASES,
    *history.CASES,
    console.Console(),
    podcasts.NewEpisode(),
    podcasts.Notice(),
    *pushed.CASES,
    fairness.Fairness(),
    window_postgres.WindowPostgres(),
    *features.CASES,
)
TOOLS = sorted({tool.name for case in CASES for tool in case.tools()} | {*polling.PEERS, *delivery.PEERS})


def main() -> int:
    args = parse_args()
    cases = [case for case in CASES if case.name in args.case]
    chosen = {case.name: [tool for tool in case.tools() if tool.name in args.tool] for case in cases}
    scenarios = [scenario for scenario in SCENARIOS if scenario.name in args.case]
    needs = {need for tools in chosen.values() for tool in tools for need in tool.needs}
    needs |= {need for scenario in scenarios for need in scenario.needs(args.tool)}
    if subprocess.run([ROOT / "scripts/install", "compiler", *sorted(needs)], check=False).returncode:
        return 1

    # Not the system's temporary folder, which may be kept in memory.
    (ROOT / "target").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="compare-", dir=ROOT / "target") as name:
        folder, feedmill = Path(name), args.feedmill.absolute()
        binaries = {
            tool: vars(args)[tool].absolute() for tool in ("feedmill", "baseline") if tool in args.tool
        }
        options = Options(
            binaries,
            (args.peers or feedmill.parent).absolute(),
            folder,
            Library(folder),
            args.tool,
            args.runs,
            args.scale,
            args.scans,
        )
        measured: dict[Case, dict[Tool, Usage]] = {}
        print(report.heading(args.runs), flush=True)
        for case in filter(lambda case: chosen[case.name], cases):
            recipe = case.recipe.scaled(args.scale)
            inputs = {tool: options.feeds.get(tool.input(recipe)) for tool in chosen[case.name]}
            measured[case] = run_case(case, inputs, feedmill, options)
            print(report.table(case, recipe, measured[case]), flush=True)
        if measured:
            print(report.chart(measured), flush=True)
        for scenario in scenarios:
            print(f"\n{scenario.name}: {scenario.about}", flush=True)
            try:
                for line in scenario.run(options):
                    print(line, flush=True)
            except (OSError, RuntimeError) as error:
                sys.exit(f"{scenario.name}: {error}")
    return 0


def parse_args() -> argparse.Namespace:
    """In the result, `case` and `tool` list all that is to run."""
    parser = argparse.ArgumentParser(prog="just compare", description=__doc__)
    cases = [case.name for case in CASES] + [scenario.name for scenario in SCENARIOS]
    parser.add_argument("--case", action="append", choices=cases, help="only these")
    parser.add_argument("--skip", action="append", choices=cases, metavar="CASE", help="not these cases")
    parser.add_argument("--tool", action="append", choices=TOOLS, help="only these")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of products or feeds")
    parser.add_argument("--runs", type=int, default=3, help="runs of each tool (default: %(default)s)")
    parser.add_argument("--scans", type=int, help="rescans in the history cases (default: 720, or 72 at 10x)")
    parser.add_argument("--feedmill", type=Path, default=ROOT / "target/dist/feedmill", help="the binary")
    parser.add_argument(
        "--baseline", type=Path, metavar="BINARY", help="an earlier Feedmill, to run as the tool `baseline`"
    )
    parser.add_argument(
        "--peers",
        type=Path,
        metavar="FOLDER",
        help="where the reqwest peers are (default: beside the binary)",
    )
    args = parser.parse_args()
    args.case = [case for case in args.case or cases if case not in (args.skip or ())]
    args.tool = args.tool or [tool for tool in TOOLS if tool != "baseline"]
    if args.runs < 1 or args.scale <= 0 or (args.scans is not None and args.scans < 1):
        parser.error("--runs, --scans and --scale must be above 0")
    if "feedmill" in args.tool and not args.feedmill.is_file():
        parser.error(f"{args.feedmill} does not exist: run `cargo build --profile dist`")
    if args.baseline:
        if not args.baseline.is_file():
            parser.error(f"{args.baseline} does not exist")
        args.tool.append("baseline")
    elif "baseline" in args.tool:
        parser.error("--tool baseline needs --baseline BINARY")
    return args


def run_case(case: Case, inputs: Mapping[Tool, Feeds], feedmill: Path, options: Options) -> dict[Tool, Usage]:
    """Return each tool's median times and highest peak. Tools take turns, so that drift hits them alike."""
    samples: dict[Tool, list[Usage]] = {tool: [] for tool in inputs}
    for _ in range(options.runs):
        for tool, feeds in inputs.items():
            try:
                samples[tool].append(run_tool(tool, feeds, options.binaries.get(tool.name, feedmill)))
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
        stored = sum(path.stat().st_size for path in Path(folder).glob("state.db*"))
        return replace(usage, stored=stored / feeds.new.stat().st_size)


if __name__ == "__main__":
    sys.exit(main())
