"""What a Python resolver is asked, and the least change to it after a refusal."""

import datetime
import re

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envsolve.specs import series
from envsolve.values import Value
from envsolve.versions import parse

STEP = datetime.timedelta(days=183)


class LockRequest(Value, frozen=True, kw_only=True):
    fixed: tuple[str, ...]  # torch and the toolkit, which never bend
    requirements: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    strict: bool = False  # whether `requirements` never bend either
    soft: tuple[str, ...] = ()  # constraints that give way to anything else
    as_of: datetime.date | None = None
    dates: tuple[tuple[str, datetime.date | None], ...] = ()  # a package's own; None for no limit
    binary: tuple[str, ...] = ()  # packages that must come as wheels
    absent: tuple[str, ...] = ()  # packages that something other than pip installs
    deferred: tuple[str, ...] = ()  # requirements whose metadata cannot be read without torch
    links: tuple[str, ...] = ()  # index options, as a requirements file spells them


def name_of(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])


def renamed(line: str, name: str) -> str:
    return re.sub(r"^[\w.-]+", name, line)


def relax(question: LockRequest, refusal: str) -> LockRequest | None:
    """A question that may have an answer, going by uv's words; None when nothing may give way."""
    if wrong := re.search(r"metadata name `([\w.-]+)` does not match given name `(.+?)`", refusal):
        # The name before a URL may be only that of its repo.
        lines = tuple(
            renamed(line, wrong[1]) if " @ " in line and name_of(line) == wrong[2] else line
            for line in question.requirements
        )
        if lines != question.requirements:
            return replace(question, requirements=lines)
    built = re.search(r"Failed to (?:download and )?build `([^`]+)`", refusal)
    if built:
        return _avoid_build(question, built[1], refusal)
    if "No solution found" not in refusal:
        return None
    if question.as_of and "missing an upload date" in refusal:
        return replace(question, as_of=None)
    proof = refusal.partition("No solution found")[2].partition("\n\n")[0]
    return _later(question, refusal) or _drop_soft(question, proof) or _bend(question, proof)


def _avoid_build(question: LockRequest, line: str, refusal: str) -> LockRequest | None:
    name = name_of(line)
    if " @ " in line or re.search(r"named ['\"]?torch|\btorch<0", refusal):
        if name in question.absent:
            return None
        own = [r for r in question.requirements if name_of(r) == name]
        return replace(
            question,
            requirements=tuple(r for r in question.requirements if r not in own),
            absent=(*question.absent, name),
            deferred=(*question.deferred, line),
        )
    return None if name in question.binary else replace(question, binary=(*question.binary, name))


def _later(question: LockRequest, refusal: str) -> LockRequest | None:
    """Move on the date of each package that it hid: to the release asked for, or by a step."""
    dates = dict(question.dates)
    pattern = r"`([\w.-]+)` was filtered by `exclude-newer[^\n]*?(was )?published at ([\d-]{10})"
    for name, exact, published in re.findall(pattern, refusal):
        current = dates.get(name, question.as_of)
        day = datetime.date.fromisoformat(published) + datetime.timedelta(days=1)
        if current and current < day:
            dates[name] = day if exact else min(day, current + STEP)
    moved = tuple(dates.items())
    return replace(question, dates=moved) if moved != question.dates else None


def _drop_soft(question: LockRequest, proof: str) -> LockRequest | None:
    for line in question.soft:
        if _mentions(proof, name_of(line)):
            return replace(question, soft=tuple(s for s in question.soft if s != line))
    return None


def _bend(question: LockRequest, proof: str) -> LockRequest | None:
    """Widen one pin. That of a dependency gives way before that of the package which needs it."""
    if question.strict:
        return None
    pins = [r for r in question.requirements if _mentions(proof, name_of(r)) and _wider(r)]
    needed = [r for r in pins if _mentions(proof, name_of(r), before="depends on ")]
    if not pins:
        return None
    pin = (needed or pins)[0]
    return replace(
        question,
        requirements=tuple(_wider(r) if r == pin else r for r in question.requirements),
        # An exact pin is exempt from the date; a range must not be, or it takes the newest.
        dates=tuple(d for d in question.dates if d != (name_of(pin), None)),
    )


def _mentions(proof: str, name: str, before: str = "") -> bool:
    return bool(re.search(rf"(?<![\w.-]){before}{re.escape(name)}(?![\w-])", proof))


def _wider(line: str) -> str:
    """The next of: the same minor release, the same major, any. Empty when it is open already."""
    requirement = Requirement(line)
    clauses = list(requirement.specifier)
    if not clauses:
        return ""
    floors = [c for c in clauses if c.operator in ("==", ">=", "~=")]
    steps = [""]
    if floors:
        floor = floors[0].version.removesuffix(".*").partition("+")[0]
        steps[:0] = [series(floor), f">={floor},<{parse(floor).major + 1}"]
    tried = [i for i, step in enumerate(steps) if SpecifierSet(step) == requirement.specifier]
    if tried or (floors[:1] and floors[0].operator == "=="):
        requirement.specifier = SpecifierSet(steps[tried[-1] + 1 if tried else 0])
    else:
        requirement.specifier = SpecifierSet()
    return str(requirement)
