"""Running the programs that solve, and keeping credentials out of what they say."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from envsolve.locking.resolver import UV_IGNORED
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.model.files import decode
from envsolve.model.plan import Plan
from envsolve.model.values import Value
from envsolve.model.versions import parse

TIMEOUT = 1800


class Outcome(Value, frozen=True):
    ok: bool
    output: str
    messages: str


def public(text: str) -> str:
    """`text` without the user, password, conda token or secret query of any http URL in it."""
    text = re.sub(r"(https?://)[^/\s]*@", r"\1", text)
    text = re.sub(r"(https?://[^/\s]+)/t/[^/\s]+(?=/)", r"\1", text)
    return re.sub(r"[?&](?:\w*token|\w*key|sig\w*|password)=[^&#\s]*", "", text, flags=re.I)


def find(*names: str, hint: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise InputError(f"{' or '.join(names)} is not on PATH", hint)


def run(command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> Outcome:
    quiet = {"GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1", "PYTHONUTF8": "1", "UV_NO_WRAP": "1"}
    inherited = {name: value for name, value in os.environ.items() if name not in UV_IGNORED}
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**inherited, **quiet, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise EnvsolveError(
            f"{Path(command[0]).name} gave no answer in {TIMEOUT // 60} minutes",
            "Check the network and your mirrors, then run `envsolve lock` again.",
        ) from None
    return Outcome(done.returncode == 0, decode(done.stdout), public(decode(done.stderr)))


def failure(what: str, messages: str, hint: str) -> EnvsolveError:
    lines = public(messages).strip().splitlines()
    shown = lines if len(lines) <= 24 else [*lines[:6], "...", *lines[-17:]]
    detail = "".join(f"\n  {line}" for line in shown)
    return EnvsolveError(f"{what}:{detail}", f"{hint} No lock file was changed.")


def glibc_minor(newest: int, plan: Plan | None = None) -> int:
    """The glibc to lock for: the plan's --glibc, else this machine's; no newer than `newest`."""
    name, version = platform.libc_ver()
    if plan and plan.request.glibc:
        name, version = "glibc", plan.request.glibc
    return min(parse(version).minor, newest) if name == "glibc" else newest


def machine(plan: Plan) -> str:
    return "aarch64" if plan.platform == "linux-aarch64" else "x86_64"


def write_lines(path: Path, lines: Sequence[str]) -> str:
    """Write an input file of a solver, and return its name."""
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path.name
