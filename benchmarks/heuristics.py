"""Switch off each heuristic in turn, and list those that no snapshot notices.

    python -m benchmarks.heuristics [PART_OF_A_NAME ...]

A heuristic is a regex or a table of words with a name, in `scanning` or `solver`. Switched off, a
regex matches nothing and a table is empty. The exit code is 1 if any goes unnoticed.
"""

import argparse
import ast
import contextlib
import importlib
import inspect
import pkgutil
import re
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import cast
from unittest import mock

from benchmarks.scenarios import FILES, Scenario, load
from envsolve.model import lazy

PACKAGES = ("envsolve.scanning", "envsolve.solver")
PATTERNS = (re.Pattern, type(lazy.compile("")))
NOTHING = re.compile("(?!)()()()")  # a replacement may name a group


class Watched:
    """Stands in for a regex, and notes whether it has matched."""

    def __init__(self, pattern: object) -> None:
        self._pattern, self.matched = pattern, False

    def __getattr__(self, name: str) -> object:
        method = getattr(self._pattern, name)
        if not callable(method):
            return method

        def call(*arguments: object, **keywords: object) -> object:
            found, without = (
                getattr(pattern, name)(*arguments, **keywords)
                for pattern in (self._pattern, NOTHING)
            )
            if isinstance(found, Iterator):
                found, without = list(found), list(without)
            self.matched |= found != without
            return iter(found) if name == "finditer" else found

        return call


def modules() -> Iterator[ModuleType]:
    for package in map(importlib.import_module, PACKAGES):
        yield package
        for inner in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            yield importlib.import_module(inner.name)


def heuristics() -> dict[str, object]:
    """Return each regex and table of words, by its dotted name."""
    found = {}
    for module in modules():
        for name in _constants(ast.parse(inspect.getsource(module))):
            value = getattr(module, name)
            if isinstance(value, PATTERNS) or _is_table_of_words(value):
                found[f"{module.__name__}.{name}"] = value
    return found


def _constants(tree: ast.Module) -> Iterator[str]:
    """Yield a module's constants, but for the private ones that only serve to make another."""
    used = set()
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef):
            used |= {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name.isupper():
                if name in used or not name.startswith("_"):
                    yield name


def _is_table_of_words(value: object) -> bool:
    is_table = isinstance(value, Collection) and not isinstance(value, str | bytes)
    return is_table and all(isinstance(word, str) for word in cast(Collection[object], value))


@contextlib.contextmanager
def replaced(stand_ins: Mapping[int, object]) -> Iterator[None]:
    """Put each in the place of the value with that id, in every module that has imported it."""
    with contextlib.ExitStack() as stack:
        for module in [m for name, m in sys.modules.items() if name.startswith("envsolve")]:
            for name, value in list(vars(module).items()):
                if id(value) in stand_ins:
                    stack.enter_context(mock.patch.object(module, name, stand_ins[id(value)]))
                elif module.__name__.startswith(PACKAGES) and hasattr(value, "cache_clear"):
                    value.cache_clear()
        yield


def unnoticed(chosen: dict[str, object], repos: dict[Path, Scenario]) -> Iterator[str]:
    """The names of the heuristics without which each repo has the same record."""
    records, matches = {}, {}
    for folder, scenario in repos.items():
        watched = {id(v): Watched(v) for v in chosen.values() if not isinstance(v, Collection)}
        with replaced(watched):
            records[folder] = scenario.record(folder)
        matches[folder] = {key for key, pattern in watched.items() if pattern.matched}
    for name, value in chosen.items():
        if isinstance(value, Collection):
            stand_in: object = type(value)()
            mentions = {f: sum(word in str(repos[f].files) for word in value) for f in repos}
            suspects = sorted(repos, key=mentions.__getitem__, reverse=True)
        else:
            stand_in, suspects = NOTHING, [f for f in repos if id(value) in matches[f]]
        with replaced({id(value): stand_in}):
            noticed = any(_differs(repos[f], f, records[f]) for f in suspects)
        if not noticed:
            yield name


def _differs(scenario: Scenario, folder: Path, record: str) -> bool:
    try:
        return scenario.record(folder) != record
    except Exception:  # a snapshot fails by a crash too
        return True


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=[""], metavar="PART_OF_A_NAME")
    parts = parser.parse_args(arguments).parts
    chosen = {name: v for name, v in heuristics().items() if any(part in name for part in parts)}
    if not chosen:
        parser.error("no heuristic has such a name")
    with tempfile.TemporaryDirectory() as scratch:
        repos = {Path(scratch, file.stem).resolve(): load(file) for file in FILES}
        for folder, scenario in repos.items():
            scenario.write(folder)
        names = list(unnoticed(chosen, repos))
    summary = f"{len(names)} of {len(chosen)} heuristics go unnoticed by {len(repos)} snapshots"
    print(*names, summary, sep="\n")
    return 1 if names else 0


if __name__ == "__main__":
    sys.exit(main())
