"""Running the scripts that `resolve` wrote. They are the only copy of the steps."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from envsolve.errors import EnvsolveError, InputError
from envsolve.files import decode
from envsolve.host import native_platform
from envsolve.plan import Plan

_PROGRESS = re.compile(r"==> .*|(?:patched|restored|compiling|warning: not) .*|  (?:ok  |FAIL) .*")
_COMPILING = re.compile(r"(\[\d+/\d+\] )?.* -c (?:'([^']+)'|(\S+\.(?:cu|cpp|cc|c)))\s")
_POWERSHELL = ("powershell", "-NoProfile", "-ExecutionPolicy", "Bypass")


def _script(plan: Plan, folder: Path, name: str) -> Path:
    if plan.platform != native_platform():
        raise InputError(
            f"the plan in {folder} is for {plan.platform}, which this machine is not",
            "Run `envsolve resolve` here, without --platform.",
        )
    script = folder.resolve() / (name + (".ps1" if plan.platform == "win-64" else ".sh"))
    if not script.is_file():
        raise InputError(f"{script} is missing", "Run `envsolve resolve` again.")
    return script


def _setup(plan: Plan, folder: Path, *flags: str) -> list[str]:
    script = str(_script(plan, folder, "setup"))
    if plan.platform == "win-64":
        return [*_POWERSHELL, "-File", script, *(flag[1:] for flag in flags)]
    return ["bash", script, *flags]


def prefix_variable(prefix: Path | None) -> dict[str, str]:
    return {"ENVSOLVE_PREFIX": str(prefix.absolute())} if prefix else {}


def progress(line: str) -> str:
    """What a line of the log tells a person who is waiting; empty for most lines."""
    if _PROGRESS.fullmatch(line.rstrip()):
        return line.rstrip()
    found = _COMPILING.match(line.lstrip()[:20_000]) if " -c " in line else None
    return f"    {found[1] or ''}{Path(found[2] or found[3]).name}" if found else ""


def set_up(
    plan: Plan, folder: Path, log: Path, env: Mapping[str, str], tell: Callable[[str], None]
) -> bool:
    """Run setup, keeping its output in `log` and handing each line to `tell`."""
    command = _setup(plan, folder)
    log.parent.mkdir(exist_ok=True)
    with (
        log.open("wb", buffering=0) as kept,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **env},
        ) as process,
    ):
        assert process.stdout
        for line in process.stdout:
            kept.write(line)
            tell(decode(line))
    return process.returncode == 0


def step(folder: Path, name: str) -> None:
    """Run one of setup's steps that needs no environment."""
    command = [sys.executable, "-B", str(folder / "steps"), name]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise EnvsolveError(decode(done.stdout).strip().removeprefix("error: "))


def verify(plan: Plan, folder: Path, prefix: Path | None) -> dict[str, Any]:
    """`{"ok": ..., "checks": [{"name": ..., "ok": ..., "detail": ...}]}`."""
    done = subprocess.run(
        _setup(plan, folder, "--verify", "--json"),
        capture_output=True,
        env=os.environ | prefix_variable(prefix),
    )
    try:
        report: dict[str, Any] = json.loads(decode(done.stdout))
    except ValueError:
        detail = "".join(decode(done.stderr).strip().splitlines()[-1:])
        return {"ok": False, "checks": [{"name": "environment", "ok": False, "detail": detail}]}
    return report


def run_inside(plan: Plan, folder: Path, prefix: Path | None, command: Sequence[str]) -> int:
    """Run a command in the environment, with its arguments untouched by any shell."""
    script = str(_script(plan, folder, "env"))
    env = os.environ | prefix_variable(prefix)
    if plan.platform != "win-64":
        return subprocess.call(
            ["bash", "-c", 'source "$0" && exec "$@"', script, *command], env=env
        )
    dump = (
        ". $env:ENVSOLVE_SCRIPT | Out-Null; [Console]::OutputEncoding = [Text.Encoding]::UTF8; "
        "[Environment]::GetEnvironmentVariables() | ConvertTo-Json"
    )
    entered = subprocess.run(
        [*_POWERSHELL, "-Command", dump],
        stdout=subprocess.PIPE,
        env=env | {"ENVSOLVE_SCRIPT": script},
    )
    if entered.returncode:
        return entered.returncode
    env = {name.upper(): value for name, value in json.loads(decode(entered.stdout)).items()}
    program = shutil.which(command[0], path=env["PATH"]) or command[0]
    return subprocess.call([program, *command[1:]], env=env)
