"""Trying commands in an environment, confined."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import Failure
from envsolve.model.project.reach import Start
from envsolve.model.trials import Trial, TrialCommand
from envsolve.probe import jit_locks
from envsolve.probe.shim import caching
from envsolve.setup import probing
from envsolve.setup.causes import Causes
from envsolve.setup.consistency import Installed
from envsolve.setup.context import Setup
from envsolve.setup.starts import StartResult, time_limit

LIMIT = "ENVSOLVE_TRY_TIMEOUT"
_LOG_LINES = 200


class Stop(NamedTuple):
    """Where a run ended with an error, whatever is to blame for it."""

    missing: str = ""  # a module
    files: Sequence[str] = ()  # of its traceback, the innermost first


class Result(NamedTuple):
    trial: Trial
    failure: Failure | None = None
    guesses: Mapping[str, object] = {}  # those of the run that counted
    stop: Stop = Stop()


def try_commands(
    setup: Setup, commands: Sequence[TrialCommand], **more: object
) -> list[Result] | None:
    """Return None where nothing can be confined. `more` goes into the probe's settings."""
    if setup.windows:
        return None
    jit = setup.variables.get("TORCH_EXTENSIONS_DIR")
    job: dict[str, Any] = {
        "repo": os.path.realpath(setup.repo),
        "commands": [_described(setup, command) for command in commands],
        "limit": time_limit(setup, LIMIT),
        "has_kernels": bool(setup.plan.toolkit),
        "kept": [str(setup.prefix), jit or str(setup.prefix), str(caching.folder())],
        "guesses": {},
        "record": "",
        "follows": False,
        **more,
    }
    with tempfile.TemporaryDirectory() as folder, jit_locks.released(jit):
        file = Path(folder, "trial.json")
        file.write_text(json.dumps(job))
        with file.with_suffix(".log").open("wb") as log:
            writable = filter(None, (folder, job["record"]))
            worked = probing.run_confined(setup, "trial.conducting", [file], log, writable)
        for each in sorted(Path(folder).glob("*.log")):
            lines = each.read_bytes().decode(errors="replace").split("\n")[-_LOG_LINES:]
            events.detail("\n".join(line.rpartition("\r")[2] for line in lines))
        if not worked:
            said = file.with_suffix(".log").read_bytes().decode(errors="replace").strip()
            raise EnvsolveError(f"the trial broke off: {said.splitlines()[-1:]}", "Pass --verbose.")
        # An error's text may hold lone surrogates, which no report could be written with.
        answers = json.loads(file.with_suffix(".answer").read_bytes())
        answers = json.loads(json.dumps(answers, ensure_ascii=False).encode(errors="replace"))
    if answers is None:
        return None
    return [_result(setup, commands[answer["number"]], answer) for answer in answers]


def _described(setup: Setup, command: TrialCommand) -> dict[str, object]:
    start = Start(entry="", arguments=command.words, env=command.env)
    described: dict[str, Any] = probing.described(setup, start)
    env = dict(described["env"])
    if path := dict(command.env).get("PYTHONPATH"):
        paths = (path.replace("{repo}", str(setup.repo)), setup.variables.get("PYTHONPATH"))
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    words = command.words if command.is_typed else described["arguments"]
    return asdict(command) | {
        "words": words,
        "env": env,
        "folder": str(setup.repo / command.folder),
    }


def _result(setup: Setup, command: TrialCommand, answer: dict[str, Any]) -> Result:
    trial = msgspec.convert(answer | {"command": command.text}, Trial)
    stop = Stop(**answer["stop"])
    if "problem" not in answer:
        return Result(trial, None, answer["guesses"], stop)
    failure = attributed(setup, msgspec.convert(answer["problem"], Failure), command.text)
    if failure.excused:
        detail = f"it wants what --{failure.excused} leaves out: {trial.detail}"
        return Result(replace(trial, outcome="inconclusive", detail=detail), stop=stop)
    return Result(trial, failure, stop=stop)


def attributed(setup: Setup, failure: Failure, entry: str) -> Failure:
    """With the packages at both ends, and the flag of the user's that caused it."""
    causes = Causes(setup, Installed(setup.plan, setup.sites, setup.state), setup.plan.left_out)
    found = StartResult(entry, (replace(failure, stage="trial"),))
    return causes.added_to(found).problems[0]
