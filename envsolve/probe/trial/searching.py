"""Which guesses to run with next. It goes on from the run that got furthest."""

import math
import re
from typing import Any, Dict, Iterator, List, Optional, Tuple

from . import verdicts
from .journal import Guess, Record

Guesses = Dict[str, Any]
_MOST_RUNS = 60
_TRIES = 8  # runs that get no further with other guesses, before a resort
_PATIENCE = 15  # seconds, for those runs
_MOST_LEFT = 12  # statements
# The guesses that an error may correct.
_TOLD = {
    "size": r"\b(\d{2,4})(?=, \1\b)|match model \((\d+)",
    "width": r"have (\d+) channels|and (\d+)x\d|[Ee]xpected (\d+)|size (\d+)|\((\d+)\)|\[\*, (\d+)",
    "parts": r"unpack \(expected (?:at least )?(\d+)",
}
_SIDES = re.compile(r"[(\[](\d{2,4})(?:[*x]|, )(\d{2,4})[)\]]")
_OF_THE_NETWORK = re.compile(r"^the network(?! or)|URLError|ConnectionError|name resolution")
_OF_FILES = re.compile(r"(exists|glob|open) |folders$|count$")


def best(runs: List[Record]) -> Record:
    """Of runs that got equally far, the first."""
    failed = [record for record in runs if verdicts.is_fault(record, runs)]
    return failed[0] if failed else max(runs, key=_distance)


def shown(runs: List[Record]) -> Record:
    """An error about an unknown value tells less than the one that led to it."""
    far = _distance(best(runs))[:3]
    plain = [r for r in runs if "unknown" not in r.marks and _distance(r)[:3] == far]
    return best(runs if verdicts.is_fault(best(runs), runs) else plain or runs)


def _distance(record: Record) -> Tuple[Any, ...]:
    """A stop in a caller, on the line of another's call, comes after that call."""
    stop = record.stop
    is_over = bool(stop and verdicts.is_pass(record))
    called = "model called" in record.marks
    is_cut_short = not stop or (not stop.lines and "left" in record.stand_ins.values())
    lines = [*stop.lines, math.inf] if stop and not is_cut_short else []
    told = sum(guess.chosen for name, guess in record.guesses.items() if name.startswith("gpu "))
    return is_over, record.stage, record.steps, called, lines, told


def next_guesses(runs: List[Record], tried: List[Guesses]) -> Optional[Guesses]:
    """Each way of inventing items is searched by itself, as the last has given up."""
    first = best(runs)
    if verdicts.is_fault(first, runs) or verdicts.is_pass(first) or len(runs) >= _MOST_RUNS:
        return None
    base = best([r for r, g in zip(runs, tried) if g.get("items") == tried[-1].get("items")])
    before, since = tried[runs.index(base)], runs[runs.index(base) + 1 :]
    errors = [run.stop and run.stop.problem.get("detail") for run in (base, *since)]
    is_stale = len(since) >= _TRIES or errors.count(errors[0]) > _TRIES / 2 + 1
    is_stale = is_stale or sum(run.seconds for run in since) > _PATIENCE
    changes = [*_at_once(base, before), *(() if is_stale else _changes(base))]
    for change in [*changes, *_resorts(base, before)]:
        if _meant({**before, **change}, base) not in [_meant(each, base) for each in tried]:
            return {**before, **change}
    return None


def _meant(guesses: Guesses, base: Record) -> Guesses:
    """A guess that is not named has its first option."""
    return {**{name: guess.options[0] for name, guess in base.guesses.items()}, **guesses}


def _leaving(base: Record, before: Guesses, *kinds: str) -> Iterator[Guesses]:
    left = before.get("left", [])
    for site, kind in base.stop.sites if base.stop and len(left) < _MOST_LEFT else ():
        if kind in kinds and site not in left and not base.has_reached("step"):
            yield {"left": [*left, site]}


def _at_once(base: Record, before: Guesses) -> Iterator[Guesses]:
    """No guess gives a script the network, or the weights that it looks into."""
    yield from _leaving(base, before, "weights")
    if base.stop and base.stop.is_sure and "layers" in verdicts.doubts(base):
        yield {"layers": 0}
    wants = base.stop.wants if base.stop else ""
    if base.stop and _OF_THE_NETWORK.search(f"{wants} {base.stop.problem.get('detail')}"):
        asked = [name for name in base.guesses if name.startswith("exists ")]
        yield from ({name: True} for name in asked[-1:])  # it downloads what is not there
        yield from _leaving(base, before, "aside", "check", "other")
    trace = base.stop.problem.get("traceback", "") if base.stop else ""
    for package in re.findall(r"-packages/(\w+)/", trace)[-1:]:
        yield from [{f"gpu {package}": True}] if f"gpu {package}" in base.guesses else []
    if wants.endswith("or more time"):  # each further guess would stall as long
        yield from _resorts(base, before)


def _resorts(base: Record, before: Guesses) -> Iterator[Guesses]:
    """What gives up on a part of the script, the smallest part first."""
    stop = base.stop
    assert stop
    is_spent = stop.kind in ("time", "memory")
    if is_spent or (not stop.wants and verdicts.doubts(base) <= verdicts.SMALLER.keys()):
        return
    yield from _leaving(base, before, "aside")
    lacks_data = "data" in base.stand_ins.values() or base.lacking()
    is_of_items = lacks_data and not base.steps and stop.wants != "a GPU"
    ways = base.guesses["items"].options if is_of_items and "items" in base.guesses else [""]
    later = ways[ways.index(before.get("items", "")) + 1 :] if ways[1:] else []
    items = [{"items": way} for way in later]
    yield from items if "in a data set" in base.marks else ()
    yield from _leaving(base, before, "check")
    yield from items if base.has_reached("data") else ()
    if not base.has_reached("data"):  # from there on it would be a part of the step
        yield from _leaving(base, before, "other")
    yield from items


def _changes(base: Record) -> Iterator[Guesses]:
    stop, guesses = base.stop, base.guesses
    assert stop
    if stop.kind in ("time", "memory") or stop.wants == "more memory":
        if "batch" in guesses and guesses["batch"].chosen != 2:
            yield {"batch": 2}
        if "size" in guesses and stop.kind != "time":
            yield {"size": 64}
        if "items" in guesses and stop.kind != "time":
            yield {"items": guesses["items"].options[1]}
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
    if "layers" in doubts and stop.kind == "error" and "data" not in doubts:
        yield {"layers": 0}
    if "repeat" in guesses and stop.kind != "not-finite":
        yield {"repeat": True}
        yield {"repeat": True, "batch": 16}
    yield from _told(stop.problem.get("detail", ""), guesses)
    yield from _other_options(base)


def _told(error: str, guesses: Dict[str, Guess]) -> Iterator[Guesses]:
    """The corrections that an error's own numbers suggest."""
    for height, breadth in _SIDES.findall(error)[-1:] if "breadth" in guesses else ():
        yield {"size": int(height), "breadth": int(breadth)}
    for name, guess in reversed(list(guesses.items())):
        found = re.findall(_TOLD.get(name.partition(" ")[0], "$^"), error or " ")
        numbers = [int("".join(groups)) for groups in found]
        numbers += [n + 1 for n in numbers if name.startswith("parts")]  # after `first, *rest`
        yield from ({name: n} for n in numbers if 0 < n < 5000 and n != guess.chosen)


def _other_options(base: Record) -> Iterator[Guesses]:
    """The latest guesses first, and each one's likelier options before any one's rarer."""
    ranked: List[Tuple[float, int, str, Any]] = []
    for age, (name, guess) in enumerate(reversed(list(base.guesses.items()))):
        others = [option for option in guess.options if option != guess.chosen]
        is_general = " " not in name
        for rank, option in enumerate(others):
            ranked.append((age + 1.5 * rank + 2 * is_general, len(ranked), name, option))
    for _, _, name, option in sorted(ranked):
        is_of_files = _OF_FILES.match(name) or base.guesses[name].chosen == "weights"
        is_past = is_of_files and (base.has_reached("data") or "unknown" in base.marks)
        is_past = is_past or name.startswith("gpu ")
        if not is_past and name not in ("repeat", "short", "items", "layers", "workers"):
            yield {name: option}
