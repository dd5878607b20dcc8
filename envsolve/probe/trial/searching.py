"""Which guesses to run with next. It goes on from the run that got furthest."""

import math
import re
from typing import Any, Dict, Iterator, List, Optional, Tuple

from . import verdicts
from .journal import Record

Guesses = Dict[str, Any]
_MOST_RUNS = 60
_BEFORE_ITEMS = 14  # runs that get no further with invented files, before whole items are
_PATIENCE = 30  # seconds, for runs that get no further
# The guesses that an error may correct.
_TOLD = {
    "size": r"\b(\d{2,4})(?=, \1\b)|match model \((\d+)",
    "width": r"have (\d+) channels|and (\d+)x\d|[Ee]xpected (\d+)|size (\d+)|\((\d+)\)|\[\*, (\d+)",
}


def best(runs: List[Record]) -> Record:
    """Of runs that got equally far, the first."""
    failed = [record for record in runs if verdicts.is_fault(record, runs)]
    return failed[0] if failed else max(runs, key=_distance)


def _distance(record: Record) -> Tuple[Any, ...]:
    """A stop in a caller, on the line of another's call, comes after that call."""
    stop = record.stop
    is_over = bool(stop and verdicts.is_pass(record))
    called = "model called" in record.marks
    return is_over, record.stage, record.steps, called, [*stop.lines, math.inf] if stop else []


def next_guesses(runs: List[Record], tried: List[Guesses]) -> Optional[Guesses]:
    base = best(runs)
    is_decided = verdicts.is_fault(base, runs) or verdicts.is_pass(base)
    if is_decided or len(runs) >= _MOST_RUNS or not base.stop:
        return None
    before, since = tried[runs.index(base)], runs[runs.index(base) + 1 :]
    changes = [] if sum(run.seconds for run in since) > _PATIENCE else list(_changes(base))
    lacks_data = "data" in base.stand_ins.values() or base.lacking()
    if "items" in base.guesses and lacks_data and not base.steps and base.stop.wants != "a GPU":
        changes.insert(0 if len(since) >= _BEFORE_ITEMS else len(changes), {"items": True})
    for change in changes:
        if {**before, **change} not in tried:
            return {**before, **change}
    return None


def _changes(base: Record) -> Iterator[Guesses]:
    stop, guesses = base.stop, base.guesses
    assert stop
    if stop.kind in ("time", "memory") or stop.wants == "more memory":
        if "batch" in guesses and guesses["batch"].chosen != 2:
            yield {"batch": 2}
        if "size" in guesses and stop.kind != "time":
            yield {"size": 64}
        return
    if stop.wants == "a GPU" and not (stop.kind != "error" and "gpus" in guesses):
        return
    doubts = verdicts.doubts(base)
    if not stop.wants and doubts <= verdicts.SMALLER.keys():
        yield {name: verdicts.SMALLER[name] for name in doubts}
        if "batch" in doubts:
            yield {"batch": 16}
        if "gpus" not in guesses or base.has_reached("data"):
            return
    if base.has_reached("step"):
        return  # the rest is not worth two more iterations
    if "crop" in doubts and not base.steps:
        yield {"crop": 0}
    if "repeat" in guesses and stop.kind != "not-finite":
        yield {"repeat": True}
        yield {"repeat": True, "batch": 16}
    for name, pattern in _TOLD.items():
        found = re.findall(pattern, stop.problem.get("detail", "")) if name in guesses else []
        numbers = [int("".join(groups)) for groups in found]
        yield from ({name: n} for n in numbers if 0 < n < 5000 and n != guesses[name].chosen)
    yield from _other_options(base)


def _other_options(base: Record) -> Iterator[Guesses]:
    """The latest guesses first, and each one's likelier options before any one's rarer."""
    ranked: List[Tuple[float, int, str, Any]] = []
    for age, (name, guess) in enumerate(reversed(list(base.guesses.items()))):
        others = [option for option in guess.options if option != guess.chosen]
        is_general = " " not in name
        for rank, option in enumerate(others):
            ranked.append((age + 1.5 * rank + 2 * is_general, len(ranked), name, option))
    for _, _, name, option in sorted(ranked):
        if name not in ("repeat", "short", "items"):
            yield {name: option}
