"""Applying the rules of hazards.toml to the C++ and CUDA that an extension compiles."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from envsolve.kb.schema.sources import HazardRule, Rules
from envsolve.kb.tables import regex
from envsolve.model import lazy
from envsolve.model.files import data_dir
from envsolve.model.project import Edit, Evidence, Hazard
from envsolve.scanning.builds.native import Unit, units
from envsolve.scanning.builds.sources import COMPILED, Repo

MAX_INCLUDE_DEPTH = 40
# Template libraries that a repo may carry. They are large, and guard their own version needs.
_LIBRARIES = lazy.compile(
    r"(^|/)(Eigen|glm|cutlass|cute|thrust|cub|boost|pybind11|fmt|nlohmann|ATen|c10|THC?)/"
)


@dataclass
class CompiledFile:
    """What the compiler meets, in order, when it compiles one file."""

    device: bool
    headers: dict[str, Evidence] = field(default_factory=dict)  # from outside the repo
    # Each unit, with the outside headers that have been included by its end.
    units: dict[Unit, tuple[str, ...]] = field(default_factory=dict)
    entered: set[str] = field(default_factory=set)


class CodeReader:
    def __init__(self, repo: Repo, rules: Rules) -> None:
        self.repo = repo
        self.rules = [
            r for r in rules.values() if r.language == "native" and (r.header or r.pattern)
        ]
        self._units = cache(lambda path: units(repo[path]))
        self._resolve = cache(self._find_header)
        self._matches = cache(self._match)

    def read(self, path: str) -> CompiledFile:
        reading = CompiledFile(device=path.endswith((".cu", ".py")))
        if path in self.repo and path.endswith((*COMPILED, ".h", ".cuh", ".py")):
            self._enter(path, reading, 0)
        return reading

    def hazards(self, reading: CompiledFile, macros: set[str], given: set[str]) -> Iterator[Hazard]:
        """Yield a file's hazards. `macros` are the command line's; `given` is `self.given`'s."""
        defined = dict.fromkeys(macros, "")
        for unit in reading.units:
            defined |= unit.defined
        for unit, headers in reading.units.items():
            for rule, hazard in self._matches(unit):
                if rule.macro:
                    applies = bool(regex(rule.macro).search(defined.get(hazard.symbol, "")))
                else:
                    applies = hazard.symbol not in defined
                if (rule.unless and _any_of(rule.unless, headers)) or (
                    rule.after and not _any_of(rule.after, headers)
                ):
                    applies = False
                if rule.unless_own and any(u.defines(hazard.symbol) for u in reading.units):
                    applies = False
                if applies and rule.id in given and (reading.device or not rule.device_only):
                    yield hazard

    def given(self, readings: list[CompiledFile]) -> set[str]:
        """Return the rules whose precondition the code of one extension meets."""
        every = {unit for reading in readings for unit in reading.units}
        return {r.id for r in self.rules if any(regex(r.given).search(u.code) for u in every)}

    def _enter(self, path: str, reading: CompiledFile, depth: int) -> None:
        reading.entered.add(path)
        if path.endswith(".py"):
            reading.headers["torch/types.h"] = Evidence(path, 1)  # load_inline puts it first
        for unit in self._units(path):
            for include in unit.includes:
                inner = self._resolve(include[2], path, include[1][0] == '"')
                if inner is None or _LIBRARIES.search(include[2]):
                    line = unit.source.line(unit.offset + include.start(1))
                    reading.headers.setdefault(include[2], Evidence(path, line))
                elif inner not in reading.entered and depth < MAX_INCLUDE_DEPTH:
                    self._enter(inner, reading, depth + 1)
            reading.units[unit] = tuple(reading.headers)

    def _find_header(self, name: str, includer: str, quoted: bool) -> str | None:
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
        if quoted and beside in self.repo:
            return beside
        tail = re.sub(r"^(\.\./)+", "", posixpath.normpath(name))
        return next(iter(self.repo.ending(tail, includer)), None) if "." in tail else None

    def _match(self, unit: Unit) -> list[tuple[HazardRule, Hazard]]:
        """Return a hazard for each symbol. The first rule that matches a place claims it."""
        found = []
        claimed: set[int] = set()
        for rule in self.rules:
            by_symbol: dict[str, list[re.Match[str]]] = {}
            for match in _occurrences(rule, unit):
                if rule.header and self._resolve(match[2], unit.source.path, False):
                    continue  # the repo carries its own copy
                shares = rule.macro or (rule.includes and rule.replacement is None)
                span = () if shares else range(*_span(rule, match))
                if claimed.isdisjoint(span):
                    claimed.update(span)
                    symbol = match[2] if rule.header else match.groupdict().get("symbol")
                    by_symbol.setdefault(symbol or match[0], []).append(match)
            for symbol, matches in list(by_symbol.items())[: 1 if rule.once else None]:
                offset = unit.offset + _span(rule, matches[0])[0]
                edits = _edits(rule, unit, matches)
                found.append((rule, unit.source.hazard(rule, offset, symbol, edits)))
        return found


def _any_of(pattern: str, headers: tuple[str, ...]) -> bool:
    return any(regex(pattern).fullmatch(name) for name in headers)


def _occurrences(rule: HazardRule, unit: Unit) -> list[re.Match[str]]:
    if rule.header:
        return [match for match in unit.includes if regex(rule.header).fullmatch(match[2])]
    if rule.words and not any(word in unit.code for word in rule.words):
        return []
    return list(regex(rule.pattern).finditer(unit.code))


def _span(rule: HazardRule, match: re.Match[str]) -> tuple[int, int]:
    return match.span(1 if rule.header else "at" if "at" in match.re.groupindex else 0)


def _edits(rule: HazardRule, unit: Unit, matches: list[re.Match[str]]) -> Iterator[Edit]:
    def edit(start: int, end: int, code: str) -> Edit:
        return Edit(unit.offset + start, unit.offset + end, unit.spell(code))

    if rule.replacement is not None:
        for match in matches:
            start, end = _span(rule, match)
            code = _expand(rule.replacement, match, unit)
            yield Edit(unit.offset + start, unit.offset + end, code)
    if not rule.includes and not rule.helper:
        return
    present = {include[2] for include in unit.includes if include.start() < matches[0].start()}
    at = _top(unit, matches[0].start())
    for header in rule.includes:
        if header not in present:
            yield edit(at, at, f"#include <{header}>\n")
    if rule.helper:
        yield edit(
            at, at, (data_dir("knowledge") / "sources/helpers" / rule.helper).read_text("ascii")
        )


def _expand(template: str, match: re.Match[str], unit: Unit) -> str:
    """Fill in a template's groups from the file itself, since in `match` strings are blank."""

    def group(name: re.Match[str]) -> str:
        start, end = match.span(name[1])
        return unit.source.raw[unit.offset + start : unit.offset + end]

    return re.sub(r"\\g<(\w+)>", group, template)


def _top(unit: Unit, before: int) -> int:
    """Return where new includes go: at the first, unless a condition or the use precedes it."""
    if not unit.includes or (start := unit.includes[0].start()) > before:
        return 0
    head = unit.uncommented[:start]
    guard = len(re.findall(r"#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b", head)[:1])
    depth = len(re.findall(r"#\s*if", head)) - len(re.findall(r"#\s*endif", head))
    if depth > guard or "{" in head:
        return 0
    return start + unit.includes[0][0].index("#")
