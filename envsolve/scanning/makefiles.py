"""The rules of a Makefile. Both sides of a conditional count, and functions stay as written."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.scanning.tree import Tree

MAX_LINES = 5_000
MAX_LINE_CHARS = 20_000
MAX_NESTING = 8  # of variables in variables

_ASSIGNMENT = lazy.compile(r"(?:export +|override +)?([\w.-]+)\s*([:?+]?):?=\s*(.*)")
_RULE = lazy.compile(r"([^\s:=][^:=]*)::?([^=;]*)(?:;(.*))?")
_REFERENCE = lazy.compile(r"(?<!\$)\$[({]([\w.-]+|shell pwd)(?::[^(){}]*)?[)}]")
_ANY_TARGET = lazy.compile(r"%|\$|^\.\w+\.o$")


class MakeRule(NamedTuple):
    targets: str
    prerequisites: str
    recipe: list[tuple[int, str]]  # each command with its line


class Makefile:
    def __init__(self, tree: Tree, path: str, given: Mapping[str, str] | None = None) -> None:
        """Read the file at `path`. `given` are variables as on make's command line, which win."""
        self.variables: dict[str, str] = {}
        self._given = given or {}
        self._rules: list[MakeRule] = []
        self._read(tree, path, top=True)

    def _read(self, tree: Tree, path: str, *, top: bool) -> None:
        number = 1
        for row in re.split(r"(?<!\\)\n", tree.text(path))[:MAX_LINES]:
            line = row.replace("\\\n", " ").strip()[:MAX_LINE_CHARS]
            text = line.partition("#")[0].rstrip()
            if row.startswith("\t") and self._rules:
                self._rules[-1].recipe.append((number, line.lstrip("@-+") if text else ""))
            elif assigned := _ASSIGNMENT.fullmatch(text):
                self._assign(*assigned.groups())
            elif included := re.fullmatch(r"-?include +(\S+)", text):
                other = posixpath.join(posixpath.dirname(path), self.expand(included[1]))
                if top and posixpath.normpath(other) in tree:
                    self._read(tree, posixpath.normpath(other), top=False)
            elif rule := _RULE.fullmatch(self.expand(text)):
                self._rules.append(
                    MakeRule(rule[1], rule[2], [(number, rule[3])] if rule[3] else [])
                )
            number += row.count("\n") + 1

    def _assign(self, name: str, operator: str, value: str) -> None:
        before = self.variables.get(name, "")
        if not (before and operator == "?"):
            value = f"{before} {value}" if operator == "+" else value.replace(f"$({name})", before)
            self.variables[name] = value[:MAX_LINE_CHARS]

    def expand(self, text: str) -> str:
        """Fill in the variables. One that is not known is written as the shell would."""
        for _ in range(MAX_NESTING):
            pieces = _REFERENCE.split(text)[:201]
            pieces[1::2] = [
                self._given.get(name, self.variables.get(name, f"${{{name}}}"))
                for name in pieces[1::2]
            ]
            text = "".join(pieces)[:MAX_LINE_CHARS]
        return text

    def has(self, target: str) -> bool:
        return any(target in rule.targets.split() for rule in self._rules)

    def reached(self, goals: Sequence[str], *, computed: bool = False) -> list[MakeRule]:
        """Return the rules that run for the goals, in order, with their recipes expanded.

        With `computed`, also those whose targets are patterns or the results of functions.
        """
        by_target: dict[str, list[MakeRule]] = {}
        for rule in self._rules:
            for target in ["%"] if _ANY_TARGET.search(rule.targets) else rule.targets.split():
                by_target.setdefault(target, []).append(rule)
        first = next((target for target in by_target if target[0] not in ".%"), "")
        goals = goals or [self.variables.get(".DEFAULT_GOAL", first)]
        pending: list[str | MakeRule] = [*reversed(goals)]
        if computed:
            pending.append("%")
        found = []
        while pending:
            if isinstance(item := pending.pop(), MakeRule):
                recipe = [(number, self.expand(line)) for number, line in item.recipe]
                found.append(item._replace(recipe=recipe))
            else:
                for rule in reversed(by_target.pop(item, [])):
                    pending += [rule, *reversed(rule.prerequisites.split())]
        return found
