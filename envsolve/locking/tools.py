"""Running the programs that solve, and keeping credentials out of what they say."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from envsolve.host import installed
from envsolve.locking.resolver import UV_IGNORED
from envsolve.model import programs
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.model.plan import Plan
from envsolve.model.private import redacted
from envsolve.model.versions import parse

_TIMEOUT = 1800


def find(*names: str, hint: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise InputError(f"{' or '.join(names)} is not on PATH", hint)


def run(
    command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None
) -> programs.Finished:
    """Run a solver with no prompts, no colours and none of an earlier install's limits."""
    quiet = {"GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1", "PYTHONUTF8": "1", "UV_NO_WRAP": "1"}
    inherited = {name: value for name, value in os.environ.items() if name not in UV_IGNORED}
    env = {**inherited, **quiet, **(env or {})}
    done = programs.capture(command, cwd=folder, env=env, timeout=_TIMEOUT)
    if done.code == programs.NOT_FOUND:
        hint = "Check the network and your mirrors, then run `envsolve lock` again."
        raise failure(f"{Path(command[0]).name} did not finish", done.stderr, hint)
    return done._replace(stderr=redacted(done.stderr))


class Unsolvable(EnvsolveError):
    """The index answered, and no set of releases meets the requirements."""


def failure(
    what: str, messages: str, hint: str, kind: type[EnvsolveError] = EnvsolveError
) -> EnvsolveError:
    """Return an error that quotes the start and the end of a solver's messages."""
    lines = redacted(messages).strip().splitlines()
    shown = lines if len(lines) <= 24 else [*lines[:6], "...", *lines[-17:]]
    detail = "".join(f"\n  {line}" for line in shown)
    return kind(f"{what}:{detail}", f"{hint} No lock file was changed.")


def glibc_minor(newest: int, plan: Plan) -> int:
    """Return the glibc to lock for: --glibc, else this machine's; no newer than `newest`."""
    version = plan.request.glibc or installed.glibc()
    return min(parse(version).minor, newest) if version else newest
