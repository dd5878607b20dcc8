"""Running the scripts that `resolve` wrote. They alone make and enter an environment."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envsolve.errors import EnvsolveError, InputError, Terminated
from envsolve.files import decode
from envsolve.host import native_platform
from envsolve.installing.environment import environment_of
from envsolve.plan import Plan
from envsolve.steps import users

_PROGRESS = re.compile(
    r"==> .*|(?:patched|restored|compiled|cached|fetching|warning:) .*|  (?:ok  |FAIL) .*"
)
_COMPILING = re.compile(r"(\[\d+/\d+\] )?.* -c (?:'([^']+)'|(\S+\.(?:cu|cpp|cc|c)))\s")
_POWERSHELL = ("powershell", "-NoProfile", "-ExecutionPolicy", "Bypass")


def check_platform(plan: Plan, folder: Path) -> None:
    if plan.platform != native_platform():
        raise InputError(
            f"the plan in {folder} is for {plan.platform}, which this machine is not",
            "Run `envsolve resolve --fresh` here, or with --env for a second plan.",
        )


def _script(plan: Plan, folder: Path, name: str) -> Path:
    check_platform(plan, folder)
    script = folder.resolve() / (name + (".ps1" if plan.platform == "win-64" else ".sh"))
    if not script.is_file():
        raise InputError(f"{script} is missing", "Run `envsolve resolve` again.")
    return script


def _setup(plan: Plan, folder: Path, *flags: str) -> list[str]:
    script = str(_script(plan, folder, "setup"))
    if plan.platform == "win-64":
        only = ";".join(flag.removeprefix("--only=") for flag in flags if "=" in flag)
        switches = ["-" + flag.replace("-", "") for flag in flags if "=" not in flag]
        return [*_POWERSHELL, "-File", script, *switches, *["-Only", only] * bool(only)]
    return ["bash", script, *flags]


def prefix_variable(prefix: Path | None) -> dict[str, str]:
    return {"ENVSOLVE_PREFIX": os.path.abspath(prefix)} if prefix else {}


def progress(line: str, *, files: bool = True) -> str:
    """What a line of the log tells a person who is waiting; empty for most lines."""
    if _PROGRESS.fullmatch(line.rstrip()):
        return line.rstrip()
    found = _COMPILING.match(line.lstrip()[:20_000]) if files and " -c " in line else None
    return f"    {found[1] or ''}{Path(found[2] or found[3]).name}" if found else ""


@contextmanager
def _running(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A program that is stopped, and waited for, when envsolve is."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
            process.wait()
        except BaseException:
            if sys.platform == "win32":
                subprocess.run(
                    ["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True
                )
            process.terminate()
            process.communicate()
            raise


def set_up(
    plan: Plan,
    folder: Path,
    log: Path,
    env: Mapping[str, str],
    tell: Callable[[str], None],
    flags: Sequence[str] = (),
) -> bool:
    """Run setup, keeping its output in `log` and handing each line to `tell`."""
    command = _setup(plan, folder, *flags)
    log.parent.mkdir(exist_ok=True)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        log.open("xb", buffering=0) as kept,
        _running(command, env={**os.environ, **env}, **pipes) as process,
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


def _call(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Ctrl-C is the program's to answer: it may be a shell, or save a checkpoint."""
    with _running(command, env=env) as process:
        while process.returncode is None:
            try:
                process.wait()
            except Terminated:
                raise
            except KeyboardInterrupt:
                continue
    return process.returncode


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
        checks = [{"name": "environment", "ok": False, "detail": detail}]
        return {"ok": False, "ready": False, "checks": checks, "starts": []}
    return report


def run_inside(plan: Plan, folder: Path, prefix: Path | None, command: Sequence[str]) -> int:
    """Run a command in the environment, with its arguments untouched by any shell.

    On Linux it takes the place of this process, so that every signal reaches it.
    """
    if plan.platform == "win-64":
        env = entered(plan, folder, prefix)
        return _call([shutil.which(command[0], path=env["PATH"]) or command[0], *command[1:]], env)
    words = ["bash", "-c", 'source "$0" && exec -- "$@"', str(_script(plan, folder, "env"))]
    users.hold(environment_of(folder, prefix))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    return os.execvpe("bash", [*words, *command], os.environ | prefix_variable(prefix))


def entered(plan: Plan, folder: Path, prefix: Path | None) -> dict[str, str]:
    """The variables of a shell that has entered the environment."""
    script, windows = str(_script(plan, folder, "env")), plan.platform == "win-64"
    dump = (
        ". $env:ENVSOLVE_SCRIPT | Out-Null; [Console]::OutputEncoding = [Text.Encoding]::UTF8; "
        "[Environment]::GetEnvironmentVariables() | ConvertTo-Json"
    )
    bash = ["bash", "-c", 'source "$ENVSOLVE_SCRIPT" >&2 && exec env -0']
    done = subprocess.run(
        [*_POWERSHELL, "-Command", dump] if windows else bash,
        stdout=subprocess.PIPE,
        env=os.environ | prefix_variable(prefix) | {"ENVSOLVE_SCRIPT": script},
    )
    if done.returncode:
        raise EnvsolveError(f"{script} could not enter the environment", "Run `envsolve install`.")
    if windows:
        return {name.upper(): value for name, value in json.loads(decode(done.stdout)).items()}
    return dict(pair.split("=", 1) for pair in os.fsdecode(done.stdout).split("\0") if pair)
