"""What a command's runs show. A stop is the repo's fault only if no stand-in can be to blame."""

import os
import re
from typing import Any, Dict, List, Optional, Set

from ..arguments import STAND_IN
from .journal import STAGES, Record, Stop

_MOST_SHOWN = 16
_HARMLESS = ("device", "processes", "folder")  # `stops` tells their errors by their words
# The kinds that only make a job small, each with the guess that leaves the job as it is written.
SMALLER = {"batch": 0, "short": False, "workers": 2, "crop": 0, "layers": 0}


def doubts(record: Record) -> Set[str]:
    """The kinds of stand-in, and of want, that may have caused the stop."""
    found = set(record.stand_ins.values()).difference(_HARMLESS)
    stop, marks = record.stop, record.marks
    if record.has_reached("data"):
        found.discard("workers")
    if not record.has_reached("forward") and record.lacking():
        found.add("absent")
    if stop and "None" in stop.problem.get("detail", "") and not record.has_reached("data"):
        found.add("unset")
    if stop and STAND_IN in stop.problem.get("detail", ""):
        found.add("arguments")
    if "in a hook" in marks:
        found.add("hook")
    is_second = record.steps and not record.has_reached("step")
    if (
        is_second
        and "same data" in marks
        and "unknown" not in marks
        and stop
        and stop.kind == "error"
    ):
        found -= {"data", "weights", "arguments", "short"}
    if "saving" in marks and not found & {"data", "weights"}:
        found.clear()
    return found


def is_fault(record: Record, runs: List[Record]) -> bool:
    stop = record.stop
    if not stop or stop.kind in ("done", "ended", "time", "memory") or stop.wants:
        return False
    if any(name.startswith("option ") and g.options[1:] for name, g in record.guesses.items()):
        return False  # the user may never choose that
    left = doubts(record)
    if "layers" in left and stop.problem.get("kind") == "error":
        return False  # a block that changes its weights as it runs cannot serve twice
    if left == {"batch"} and record.steps:  # it is not the size if another fails in the same way
        sizes = {run.guesses["batch"].chosen for run in runs if _is_alike(run, record)}
        return len(sizes) > 1 or stop.is_sure
    return stop.is_sure or not left


def _is_alike(one: Record, other: Record) -> bool:
    def essence(record: Record) -> Any:
        stop = record.stop
        return stop and (stop.lines, stop.problem.get("detail", "").partition(":")[0], record.steps)

    return "batch" in one.guesses and essence(one) == essence(other) and one.stop.kind == "error"  # type: ignore[union-attr]


def is_pass(record: Record) -> bool:
    """A script that ends at once, for want of its data, has shown nothing."""
    stop = record.stop
    if not stop or stop.kind not in ("done", "ended"):
        return False
    if stop.kind == "done" or record.steps:
        return True
    if {"train", "optimizer"} <= record.marks or "left" in record.stand_ins.values():
        return False
    may_be_put_off = "train" in record.marks and record.stand_ins
    is_idle = record.lacking() or "traceback" in record.marks or may_be_put_off
    return record.has_reached("forward") or not is_idle


def answer(record: Record, runs: List[Record], repo: str) -> Dict[str, Any]:
    """The fields of a model/trials.py `Trial`, and the problem of one that failed."""
    stop = record.stop
    assert stop
    found: Dict[str, Any] = {
        "reached": STAGES[record.stage],
        "stand_ins": _named(record),
        "detail": "",
    }
    files = re.findall(r'File "(.+)", line', stop.problem.get("traceback", ""))[::-1]
    is_missing = stop.problem.get("kind") == "missing-module"
    found["stop"] = {"missing": stop.problem["module"] if is_missing else "", "files": files}
    if is_fault(record, runs):
        detail = described(stop, repo)
        return {**found, "outcome": "failed", "detail": detail, "problem": stop.problem}
    if "refused" in record.stand_ins.values() and record.has_reached("step"):
        detail = "it wants other arguments, as it does not take all of the README's"
        return {**found, "outcome": "inconclusive", "detail": detail}
    doubtful = _left_in_doubt(record, runs)
    if doubtful and (record.has_reached("step") or is_pass(record)):
        assert doubtful.stop
        said = described(doubtful.stop, repo)
        detail = f"a statement was left out, which wants {_wanted(doubtful, repo)}: {said}"
        reached = "end" if stop.kind == "ended" else "step"
        return {**found, "outcome": "inconclusive", "reached": reached, "detail": detail}
    if is_pass(record):
        return {
            **found,
            "outcome": "passed",
            **({"reached": "end"} if stop.kind == "ended" else {}),
        }
    if stop.kind == "time" and "evaluate" in record.marks and record.has_reached("forward"):
        return {**found, "outcome": "passed", "detail": "it was stopped at work"}
    is_whole = record.has_reached("step") and "optimizer waits" not in record.marks
    if is_whole and (stop.kind != "not-finite" or doubts(record)):
        detail = f"later on, with its stand-ins: {described(stop, repo)}"
        return {**found, "outcome": "passed", "detail": "" if stop.kind == "time" else detail}
    detail = f"it wants {_wanted(record, repo)}: {described(stop, repo)}"
    return {**found, "outcome": "inconclusive", "detail": detail}


def _left_in_doubt(record: Record, runs: List[Record]) -> Optional[Record]:
    """The last run that stopped at a statement which this one left out, and a real run needs."""
    for run in reversed(runs):
        sites = run.stop.sites if run.stop else []
        kinds = {kind for site, kind in sites if f"leaving out {site}" in record.stand_ins}
        is_excused = "weights" in kinds or ("aside" in kinds and run.stop and run.stop.wants)
        if kinds and not is_excused:
            return run
    return None


def _named(record: Record) -> List[str]:
    texts = [text for text in record.stand_ins if text]
    is_unnamed = "" in record.stand_ins and "data" not in map(record.stand_ins.get, texts)
    texts += ["the names of absent files"] if is_unnamed else []
    return texts if len(texts) <= _MOST_SHOWN else [*texts[:_MOST_SHOWN], "more of the same"]


def described(stop: Stop, repo: str) -> str:
    file, detail = stop.problem.get("file"), str(stop.problem["detail"])
    return f"{detail} ({_shown(file, repo)}:{stop.problem['line']})" if file else detail


def _shown(path: str, repo: str) -> str:
    return os.path.relpath(path, repo) if path.startswith(repo + os.sep) else path


def _wanted(record: Record, repo: str) -> str:
    stop = record.stop
    assert stop
    if stop.kind in ("time", "memory"):
        return f"more {stop.kind}" + (" or a GPU" if "cpu" in record.marks else "")
    files = list(dict.fromkeys(_shown(path, repo) for path in record.lacking()))
    files = [file for file in files if not any(each.startswith(file + os.sep) for each in files)]
    is_file = not stop.wants or "dataset" in stop.wants or "data" in stop.wants
    if is_file and files:
        return " and ".join(dict.fromkeys((files[0], files[-1])))
    if stop.wants:
        return stop.wants
    is_small = doubts(record) and doubts(record) <= SMALLER.keys()
    return "its own batch size and epochs" if is_small else "its inputs"
