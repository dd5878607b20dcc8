"""The start check: whether each entry gets through its imports. Written by envsolve."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Dict, List, NamedTuple

from .context import RECIPE, REPO
from .faults import problem
from .probing import probe
from .tools import Failure

_LIMIT = "ENVSOLVE_START_TIMEOUT"


class Outcome(NamedTuple):
    entry: str
    problems: List[Dict[str, Any]]
    waits_for: List[str]  # "a GPU": what stopped an import, and is no fault of the environment


def try_entries(*, untried: bool = False) -> List[Outcome]:
    """The first has a Python to itself. The others share torch's import, where there is fork."""
    starts, limit = RECIPE.get("starts", []), _time_limit()
    if untried:
        skipped = problem("error", "not tried, as that would compile", excused="no-build")
        return [Outcome(start["entry"], [skipped], []) for start in starts]
    workers = max(2, min(4, (os.cpu_count() or 1) // 2))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.json") for number in range(len(starts))]
        for file, start in zip(files, starts):
            file.write_text(json.dumps(start))
        shares = workers - 1 if hasattr(os, "fork") else len(files)
        batches = [files[:1], *(files[1 + n :: shares] for n in range(shares))]
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(lambda batch: _launch(batch, limit), filter(None, batches)))
        return [_outcome(start["entry"], file, limit) for file, start in zip(files, starts)]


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

    if read(".answer"):
        return Outcome(entry, **json.loads(read(".answer")))
    if read(".stuck"):
        detail = f"its imports stood still for {limit:g} s; {_LIMIT} sets that limit"
        return Outcome(entry, [problem("timeout", detail, traceback=read(".stuck")[-8000:])], [])
    log = read(".log").strip()
    lines = [line for line in log.splitlines() if "Fatal Python error" in line] or log.splitlines()
    detail = ": ".join(["Python ended during its imports", *lines[-1:]])[:500]
    return Outcome(entry, [problem("error", detail, traceback=log[-8000:])], [])
