"""Fail if an import runs the wrong way, between crates or between the modules of one crate.

A crate may depend only on the workspace crates that ALLOWED lists for it, and never on a library in
FORBIDDEN. Within a crate, the modules under each parent must form no cycle. The parent's own items count as
one more module there, and a re-export counts as an import of the module that defines the item.
"""

import graphlib
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

ALLOWED: dict[str, set[str]] = {
    "model": set(),
    "spool": {"model"},
    "shape": {"model"},
    "read": {"model", "spool", "shape"},
    "diff": {"model", "spool", "shape", "read"},
    "fetch": {"model", "spool"},
    "store": {"model"},
    "queue": {"model"},
    "engine": {"model", "spool", "read", "diff", "fetch", "store"},
    "deliver": {"model", "store", "queue"},
    "testkit": set(),
}

# Each library, with the only crates that may use it. The test kit may use any.
FORBIDDEN: dict[str, set[str]] = {
    "tokio": {"fetch", "store", "queue", "engine", "deliver", "feedmill"},
    "sqlx": {"store"},
    "redis": {"queue"},
    "reqwest": {"fetch"},
    "axum": {"feedmill"},
    "clap": {"feedmill"},
    "toml": {"feedmill"},
}

Module = tuple[str, ...]

COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|b?r(\#*)".*?"\1|b?"(?:\\.|[^"\\])*"|b?'(?:\\.[^']*|[^'\\])'""", re.DOTALL
)
UNIT_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\b(pub(?:\([^)]*\))?\s+)?use\s+([^;]+);")
MODULE = re.compile(r"\bmod \w+;")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def main() -> int:
    faults = [fault for crate in sorted((ROOT / "crates").iterdir()) for fault in check(crate)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


def check(crate: Path) -> Iterator[str]:
    manifest = tomllib.loads((crate / "Cargo.toml").read_text())
    yield from check_dependencies(crate.name, list(manifest.get("dependencies", {})))
    sources = {module_of(path, crate / "src"): path.read_text() for path in (crate / "src").rglob("*.rs")}
    yield from (f"{crate.name}: {cycle}" for cycle in find_cycles(sources))


def check_dependencies(crate: str, dependencies: list[str]) -> Iterator[str]:
    name = crate.removeprefix("feedmill-")
    allowed = set(ALLOWED) - {"testkit"} if name == "feedmill" else ALLOWED.get(name, set())
    for dependency in dependencies:
        if dependency.startswith("feedmill-"):
            is_allowed = dependency.removeprefix("feedmill-") in allowed
        else:
            is_allowed = name == "testkit" or name in FORBIDDEN.get(dependency, {name})
        if not is_allowed:
            yield f"{crate} must not depend on {dependency}; see docs/architecture.md"


def module_of(path: Path, source_root: Path) -> Module:
    parts = path.relative_to(source_root).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts


def find_cycles(sources: dict[Module, str]) -> Iterator[str]:
    """Describe one cycle for each parent module whose children have any."""
    graphs: defaultdict[Module, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for importer, imported in imports(sources):
        depth = next(
            i for i in range(len(importer) + len(imported)) if importer[: i + 1] != imported[: i + 1]
        )
        start, end = ("::".join(module[: depth + 1]) or "the root" for module in (importer, imported))
        graphs[importer[:depth]][start].add(end)
    for _, graph in sorted(graphs.items()):
        try:
            graphlib.TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)}).prepare()
        except graphlib.CycleError as error:
            yield "these modules import each other: " + " -> ".join(reversed(error.args[1]))


def imports(sources: dict[Module, str]) -> set[tuple[Module, Module]]:
    """Each pair of a module and another one whose items it names."""
    reexports: dict[Module, Module] = {}
    named: list[tuple[Module, Module]] = []
    for module, source in sources.items():
        code = UNIT_TESTS.sub("", COMMENT_OR_STRING.sub("", source))
        rest = MODULE.sub("", USE.sub("", code))
        named += [(module, absolute(tuple(path.split("::")), module, sources)) for path in PATH.findall(rest)]
        for visibility, tree in USE.findall(code):
            for path, name in flatten(tree):
                target = reexports[*module, name] = absolute(path, module, sources)
                if not visibility or re.search(rf"\b{re.escape(name)}\b", rest):
                    named.append((module, target))
    pairs = ((module, defining_module(path, sources, reexports)) for module, path in named)
    return {(module, other) for module, other in pairs if other is not None and other != module}


def flatten(tree: str) -> Iterator[tuple[Module, str]]:
    """Each path of a `use` tree, with the name that it is imported under."""
    prefixes: list[Module] = [()]
    for item, end in re.findall(r"([^{},]*)([{},]|$)", tree):
        text, _, alias = item.strip().partition(" as ")
        path = prefixes[-1] + tuple(part for part in text.split("::") if part)
        if end == "{":
            prefixes.append(path)
            continue
        if text:
            path = path[:-1] if path[-1] == "self" else path
            yield path, alias or path[-1]
        if end == "}":
            prefixes.pop()


def absolute(path: Module, module: Module, sources: dict[Module, str]) -> Module:
    """A path that starts with "crate", unless it leads out of the crate."""
    if path[0] == "crate":
        return path
    if path[0] not in ("self", "super") and (*module, path[0]) not in sources:
        return ("extern", *path)
    steps_up = path.count("super")
    return ("crate", *module[: len(module) - steps_up], *(p for p in path if p not in ("self", "super")))


def defining_module(
    path: Module, sources: dict[Module, str], reexports: dict[Module, Module]
) -> Module | None:
    if path[0] != "crate":
        return None
    path = path[1:]
    length = max(length for length in range(len(path) + 1) if path[:length] in sources)
    source = reexports.get(path[: length + 1]) if length < len(path) else None
    if source is None or source[1:] == path[: length + 1]:
        return path[:length]
    return defining_module(source + path[length + 1 :], sources, reexports)


if __name__ == "__main__":
    sys.exit(main())
