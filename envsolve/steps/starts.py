"""The start check: whether each entry starts. Written by envsolve."""

import json
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Dict, List, NamedTuple

from . import jit_locks, products
from .context import PLAN, RECIPE, REPO
from .faults import excuse_in, problem
from .probing import probe
from .tools import Failure

_LIMIT = "ENVSOLVE_START_TIMEOUT"
_MAX_MODULES = 100
_NO_MODULE = re.compile(
    r"(^|/)(tests?/|docs?/|examples?/|build/|third_?party/|test_|conftest|__main__|versioneer)"
    r"|setup[^/]*\.py$|[^\w/.]"
)


class Outcome(NamedTuple):
    entry: str  # empty for the repo's modules, which are imported where the plan has no entry
    problems: List[Dict[str, Any]]
    reached: str = ""  # how far it got, in words
    modules: int = 0  # how many were imported, for want of a script


def try_entries(*, untried: bool = False) -> List[Outcome]:
    """The first has a Python to itself. The others share torch's import, where there is fork."""
    starts, limit = _starts(), _time_limit()
    if untried:
        skipped = problem("error", "not tried, as that would compile", excused="no-build")
        return [Outcome(start["entry"], [skipped]) for start in starts]
    workers = max(2, min(4, (os.cpu_count() or 1) // 2))
    with tempfile.TemporaryDirectory() as folder, jit_locks.released():
        files = [Path(folder, f"{number}.json") for number in range(len(starts))]
        for file, start in zip(files, starts):
            file.write_text(json.dumps(start))
        shares = workers - 1 if hasattr(os, "fork") else len(files)
        batches = [files[:1], *(files[1 + n :: shares] for n in range(shares))]
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(lambda batch: _launch(batch, limit), filter(None, batches)))
        return [_outcome(start["entry"], file, limit) for file, start in zip(files, starts)]


def _starts() -> List[Dict[str, Any]]:
    """A library whose package imports nothing, and a repo with no entry, offer their modules."""
    starts = RECIPE.get("starts") or [{"entry": "", "folder": ".", "module": "", "python_path": []}]
    if all(start["entry"] in PLAN.get("entries", ()) for start in starts):
        return list(starts)
    paths = (file.relative_to(REPO).as_posix() for file in products.sources(REPO))
    paths = (path for path in paths if path.endswith(".py") and not _NO_MODULE.search(path))
    absent = tuple(item["name"] + "/" for item in PLAN.get("left_out", ()))
    modules = [path for path in paths if not f"{path}/".startswith(absent)]
    offered = []
    for start in starts:
        folder = start["entry"][: -len("__init__.py")]
        own = [path for path in modules if path.startswith(folder) and path != start["entry"]]
        if own or start["entry"]:
            offered.append(dict(start, modules=own[:_MAX_MODULES]))
    return offered


def _time_limit() -> float:
    text = os.environ.get(_LIMIT) or "120"
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e6:
        raise Failure(f"{_LIMIT}={text} is not a number of seconds.")
    return float(text)


def _launch(files: List[Path], limit: float) -> None:
    with files[0].with_suffix(".log").open("w") as log:
        probe("trial", [REPO, limit, *files], log, [files[0].parent])


def _outcome(entry: str, file: Path, limit: float) -> Outcome:
    def read(suffix: str) -> str:
        path = file.with_suffix(suffix)
        return path.read_bytes().decode(errors="replace") if path.exists() else ""

    answer = json.loads(read(".answer") or "{}")
    if read(".stuck"):
        detail = f"an import stood still for {limit:g} s; {_LIMIT} sets that limit"
        stuck = problem("timeout", detail, traceback=read(".stuck")[-8000:])
        answer["problems"] = [*answer.get("problems", ()), dict(stuck, fatal=not answer)]
    if answer:
        return Outcome(entry, **answer)
    log = read(".log").strip()
    lacks = excuse_in(log[-8000:])
    if lacks:
        return Outcome(entry, [], f"it starts, as far as it goes without {lacks}")
    lines = [line for line in log.splitlines() if "Fatal Python error" in line] or log.splitlines()
    detail = ": ".join(["Python crashed", *lines[-1:]])[:500]
    return Outcome(entry, [problem("error", detail, traceback=log[-8000:])])
