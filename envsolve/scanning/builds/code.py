"""Applying the rules of hazards.toml to a repo's C++, CUDA, Cython and Python."""

import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import PurePosixPath

from msgspec import Struct, field
from msgspec.structs import replace

from envsolve.kb.schema.sources import HazardRule
from envsolve.kb.tables import regex
from envsolve.model import lazy
from envsolve.model.files import data_dir
from envsolve.model.project import Edit, Evidence, Hazard
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.native import Unit, blank, units
from envsolve.scanning.builds.sources import COMPILED, Repo, SourceFile
from envsolve.scanning.imports import STRING_OR_COMMENT

MAX_INCLUDE_DEPTH = 40
# Template libraries that a repo may carry. They are large, and guard their own version needs.
_LIBRARIES = lazy.compile(
    r"(^|/)(Eigen|glm|cutlass|cute|thrust|cub|boost|pybind11|fmt|nlohmann|ATen|c10|THC?)/"
)
_Match = tuple[HazardRule, Hazard]


class CompiledFile(Struct):
    """What the compiler meets, in order, when it compiles one file."""

    device: bool
    headers: dict[str, Evidence] = field(default_factory=dict)  # from outside the repo
    # Each unit, with the outside headers that have been included by its end.
    units: dict[Unit, tuple[str, ...]] = field(default_factory=dict)
    entered: set[str] = field(default_factory=set)


class CodeReader:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        native = (rule for rule in repo.rules.values() if rule.language == "native")
        self.rules = [rule for rule in native if rule.header or rule.pattern]
        self.headers: dict[str, Evidence] = {}  # from outside the repo, for all that is built
        self._units = cache(lambda path: units(repo[path]))
        self._resolve = cache(self._find_header)
        self._matches = cache(self._match)

    def hazards(self, one: Found) -> Iterator[Hazard]:
        """Yield the hazards in one build's code. If it is built, note its outside headers."""
        readings = {path: self._read(path) for path in (*one.code, *one.unused_code)}
        every = {unit for reading in readings.values() for unit in reading.units}
        given = {r.id for r in self.rules if any(regex(r.given).search(u.code) for u in every)}
        used = set(one.code) if one.extension.built else set()
        for path, reading in readings.items():
            for rule, hazard in self._met_in(reading, one.macros):
                if rule.id in given:
                    yield replace(hazard, active=path in used)
            if path in used:
                self.headers |= reading.headers

    def _read(self, path: str) -> CompiledFile:
        reading = CompiledFile(device=path.endswith((".cu", ".py")))
        if path in self.repo and path.endswith((*COMPILED, ".h", ".cuh", ".py")):
            self._enter(path, reading, 0)
        return reading

    def _met_in(self, reading: CompiledFile, macros: set[str]) -> Iterator[_Match]:
        """Yield the matches that hold in a file. `macros` are the command line's."""
        defined = dict.fromkeys(macros, "")
        for unit in reading.units:
            defined |= unit.defined
        for unit, headers in reading.units.items():
            for rule, hazard in self._matches(unit):
                if rule.macro:
                    applies = bool(regex(rule.macro).search(defined.get(hazard.symbol, "")))
                else:
                    applies = hazard.symbol not in defined
                if rule.unless and _any_of(rule.unless, headers):
                    applies = False
                if rule.after and not _any_of(rule.after, headers):
                    applies = False
                if rule.unless_own and any(u.defines(hazard.symbol) for u in reading.units):
                    applies = False
                if applies and (reading.device or not rule.device_only):
                    yield rule, hazard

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

    def _match(self, unit: Unit) -> list[_Match]:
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
                edits = list(_edits(rule, unit, matches))
                found.append((rule, unit.source.hazard(rule.id, offset, symbol, edits)))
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
    if rule.replacement is not None:
        for match in matches:
            start, end = _span(rule, match)
            code = _expand(rule.replacement, match, unit)
            yield Edit(unit.offset + start, unit.offset + end, code)
    if not rule.includes and not rule.helper:
        return
    present = {include[2] for include in unit.includes if include.start() < matches[0].start()}
    at = unit.offset + _top(unit, matches[0].start())
    for header in rule.includes:
        if header not in present:
            yield Edit(at, at, unit.spell(f"#include <{header}>\n"))
    if rule.helper:
        helper = data_dir("knowledge") / "sources/helpers" / rule.helper
        yield Edit(at, at, unit.spell(helper.read_text("ascii")))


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


def script_hazards(repo: Repo, built: Collection[str]) -> Iterator[Hazard]:
    """Yield the hazards of Python files, and of the Cython files among `built`."""
    cython = [path for path in repo.files if path.endswith(".pyx") and path in built]
    cython += [path for path in repo.files if cython and path.endswith((".pxd", ".pxi"))]
    for rule in repo.rules.values():
        if rule.language != "native":
            python = rule.language == "python"
            for source in repo.python_with(*rule.words) if python else (repo[p] for p in cython):
                yield from _script_hazard(rule, source, repo)


def _script_hazard(rule: HazardRule, source: SourceFile, repo: Repo) -> Iterator[Hazard]:
    if not regex(rule.given).search(source.raw):
        return
    code = STRING_OR_COMMENT.sub(_emptied, source.raw)
    matches = [m for m in regex(rule.pattern).finditer(code) if not _names_a_file(m, source, repo)]
    if not matches:
        return
    if rule.replacement is None:
        edits = [Edit(source.start, source.start, rule.first_line + source.newline)]
    else:
        edits = [Edit(*match.span("at"), match.expand(rule.replacement)) for match in matches]
    yield source.hazard(rule.id, matches[0].start("at"), matches[0]["symbol"], edits)


def _names_a_file(match: re.Match[str], source: SourceFile, repo: Repo) -> bool:
    """Tell whether the group `path` leads to a file, from the source's folder or one above it."""
    path = match.groupdict().get("path")
    folders = PurePosixPath(source.path).parents if path else ()
    return any(posixpath.normpath(f"{folder}/{path}") in repo for folder in folders)


def _emptied(match: re.Match[str]) -> str:
    """Blank a comment or a string. A string keeps its first quote, and so stays one."""
    if re.match(r"# *distutils:", match[0]):  # Cython reads this comment
        return match[0]
    return match[0][0].replace("#", " ") + blank(match[0][1:])
