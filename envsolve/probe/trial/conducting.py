"""The confined process that tries each command, reloads what it saved, and answers in a file."""

import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Dict, List, Optional

from .. import lacking
from ..confinement import WAY
from ..files import write_atomic
from . import searching, verdicts
from .journal import Record
from .starting import Starter

_USES_GPU = {
    "torch": "(torch.ones(1).cuda() + 1).item()",
    "jax": "jax.devices('gpu')",
    "tensorflow": "assert tensorflow.config.experimental.list_physical_devices('GPU')",
}
_TEST_SECONDS = 30
_OF_A_KERNEL = re.compile(
    r"illegal (memory|instruction)|no kernel image|misaligned address|launch failure"
    r"|AssertionError|GradcheckError|Jacobian mismatch"
)


def main(file: str) -> None:
    job = json.loads(Path(file).read_text())
    answers: List[Dict[str, Any]] = []
    if os.environ.get(WAY) == "python":
        write_atomic(Path(file).with_suffix(".answer"), b"null")
        return
    on_gpu = not job["record"] and lacking.has_driver() and _has_gpu()
    settings = {
        **job,
        "device": "cuda" if on_gpu else "cpu",
        "visible": os.environ.get("CUDA_VISIBLE_DEVICES") if on_gpu else "",
        "saved": [],
        "resume": "",
        "is_bare": False,
        "aside": tempfile.mkdtemp(),
    }
    del settings["commands"]
    for number, command in enumerate(job["commands"]):
        if on_gpu or command["role"] != "test":
            log = Path(file).with_suffix(f".{number}.log")
            starter = Starter(tempfile.mkdtemp(), command, settings, log)
            try:
                found = _try(starter, command["role"], settings)
            finally:
                starter.end()
            answers.append({**found, "number": number, "device": settings["device"]})
        write_atomic(Path(file).with_suffix(".answer"), json.dumps(answers).encode())


def _has_gpu() -> bool:
    codes = (f"import {name}; {use}" for name, use in _USES_GPU.items() if find_spec(name))
    return any(not subprocess.call([sys.executable, "-c", code]) for code in codes)


def _try(starter: Starter, role: str, settings: Dict[str, Any]) -> Dict[str, Any]:
    limit = min(settings["limit"], _TEST_SECONDS) if role == "test" else settings["limit"]
    deadline = starter.now() + limit
    runs: List[Record] = []
    tried: List[Dict[str, Any]] = []
    guesses: Optional[Dict[str, Any]] = settings["guesses"]
    while guesses is not None and (not runs or starter.now() < deadline):
        if runs:
            starter.tidy(runs[-1])
        tried.append(guesses)
        runs.append(starter.run({"guesses": guesses}, deadline))
        is_fixed = role == "test" or settings["follows"]
        guesses = None if is_fixed else searching.next_guesses(runs, tried)
    record = searching.shown(runs)
    is_early = not record.has_reached("data") and not settings["follows"]
    if is_early and verdicts.is_fault(record, runs):
        _blame_hooks(starter, record)
    found = verdicts.answer(record, runs, settings["repo"])
    found["guesses"] = tried[runs.index(record)]
    # Commands share their readers, so what was found out about those holds for the next.
    settings["guesses"] = {name: value for name, value in found["guesses"].items() if " " in name}
    if role == "test":
        return _of_test(record, found, settings["repo"], starter.log.read_bytes())
    if found["outcome"] == "passed" and record is runs[-1] and record.saved:
        settings["saved"] = sorted(record.saved, key=record.saved.__getitem__)
        found.update(_reload(starter, record, found, settings))
    return found


def _blame_hooks(starter: Starter, record: Record) -> None:
    """A library may trip over a hook. Then the script gets further without any."""
    starter.end()
    bare = starter.run({"is_bare": True}, starter.now() + _TEST_SECONDS).stop
    assert record.stop and bare
    if bare.kind in ("done", "ended") or bare.lines > record.stop.lines:
        record.stop = record.stop._replace(wants="a real run, as the trial's own hooks stop it")


def _of_test(record: Record, found: Dict[str, Any], repo: str, log: bytes) -> Dict[str, Any]:
    """A test may be outdated. It counts against the build only if a kernel faults or is wrong."""
    assert record.stop
    problem = record.stop.problem
    is_by_chance = b"not a double precision" in log and "Jacobian" in problem.get("detail", "")
    if _OF_A_KERNEL.search(problem.get("traceback", "")) and not is_by_chance:
        detail = verdicts.described(record.stop, repo)
        return {**found, "outcome": "failed", "detail": detail, "problem": problem}
    if found.pop("problem", None):
        found["outcome"] = "inconclusive"
    return found


def _reload(
    starter: Starter, first: Record, found: Dict[str, Any], settings: Dict[str, Any]
) -> Dict[str, Any]:
    """Run it again on what it saved, if it has an option for that, or has looked for such files."""
    file = settings["saved"][-1]
    folder = os.path.dirname(file)
    looked = any(folder in (path, os.path.dirname(path)) for path in first.absent)
    if settings["record"] or not (looked or "resumes" in first.marks):
        return {}
    changes = {"guesses": found["guesses"], "resume": file}
    second = starter.run(changes, starter.now() + settings["limit"] / 2)
    stop = second.stop
    if not stop or "reloaded" not in second.marks or stop.kind == "time":
        return {}
    if stop.kind in ("done", "ended"):
        return {"detail": "; ".join(filter(None, ("it reloads what it saves", found["detail"])))}
    detail = f"as it reloads what it saved: {verdicts.described(stop, settings['repo'])}"
    is_right_file = first.saved[file] or "resumes" not in first.marks
    is_at_once = (
        not second.has_reached("forward") or verdicts.doubts(second) <= verdicts.SMALLER.keys()
    )
    is_ours = "weights" in first.stand_ins.values() and "weights" not in second.stand_ins.values()
    is_fault = stop.kind == "error" and is_right_file and is_at_once and not (stop.wants or is_ours)
    if stop.is_sure or is_fault:
        return {"outcome": "failed", "detail": detail, "problem": stop.problem}
    return {"detail": f"unsure {detail}"}
