"""Entering an environment. env.sh and env.ps1 alone know its variables, so they are asked."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from envsolve.model import events, migrations, programs
from envsolve.model.errors import EnvsolveError, InputError, Terminated
from envsolve.model.files import decode, unlinked, write_atomic
from envsolve.model.plan import Plan
from envsolve.model.runner import CHECKED
from envsolve.probe.files import read_state
from envsolve.setup import running, users
from envsolve.setup.context import Setup
from envsolve.setup.environment import Environment

_POWERSHELL = ("powershell", "-NoProfile", "-ExecutionPolicy", "Bypass", "-Command")
_SHOW_VARIABLES = """[Console]::OutputEncoding = New-Object Text.UTF8Encoding $false
try { . $env:ENVSOLVE_SCRIPT SWITCH | Out-Null } catch { [Console]::Error.WriteLine($_); exit 1 }
[Environment]::GetEnvironmentVariables() | ConvertTo-Json"""
# With these, pip would install elsewhere, or import from elsewhere.
_MISLEADING = ("PYTHONPATH", "PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_REQUIRE_VIRTUALENV")
_LIMITS = ("PIP_CONSTRAINT", "UV_CONSTRAINT")


def _script(plan: Plan, folder: Path) -> Path:
    script = folder.resolve() / ("env.ps1" if plan.platform == "win-64" else "env.sh")
    if not script.is_file():
        raise InputError(f"{script} is missing", "Run `envsolve resolve` again.")
    return script


def how_to_enter(setup: Setup) -> str:
    script = _script(setup.plan, setup.folder)
    if setup.windows:
        return f'run . "{script}" in PowerShell, or "{script.with_suffix(".bat")}" in cmd'
    return f"source {script}"


def _with_prefix(variables: Mapping[str, str], environment: Environment) -> dict[str, str]:
    named = {"ENVSOLVE_PREFIX": str(environment.prefix)} if environment.named else {}
    return {**variables, **named}


def _after_script(script: Path, before: Mapping[str, str], switch: str = "") -> dict[str, str]:
    """The variables that a script leaves. On Windows their names are in capitals."""
    windows, pipe = script.suffix == ".ps1", subprocess.PIPE
    if windows:
        command = [*_POWERSHELL, _SHOW_VARIABLES.replace("SWITCH", switch).replace("\n", "; ")]
        before = {**before, "ENVSOLVE_SCRIPT": str(script)}
        before.pop("PSMODULEPATH", "")  # Windows PowerShell cannot load those of PowerShell 7
    else:
        command = ["bash", "-c", 'source "$0" >&2 && exec env -0', str(script)]
    with programs.started(command, env=before, stdout=pipe, stderr=pipe) as process:
        shown, said = process.communicate()
    if process.returncode:
        raise EnvsolveError(decode(said).strip() or f"{script} could not enter the environment")
    for line in decode(said).splitlines():
        events.note(line)
    if windows:
        return {name.upper(): value for name, value in json.loads(decode(shown)).items()}
    return dict(pair.split("=", 1) for pair in os.fsdecode(shown).split("\0") if "=" in pair)


def entered(plan: Plan, folder: Path, environment: Environment) -> dict[str, str]:
    """The variables of a user's shell that has entered the environment."""
    return _after_script(_script(plan, folder), _with_prefix(os.environ, environment))


def find_msvc(plan: Plan, folder: Path, environment: Environment) -> str:
    """The version of the toolset that entering will take. Raises if none fits."""
    before = _with_prefix(os.environ, environment)
    return _after_script(_script(plan, folder), before, "-ToolsetOnly")["ENVSOLVE_MSVC"]


def machine_variables(environment: Environment, new: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that builds were found to need on this machine, and keep the `new`.

    One that the user has set wins over one that was kept.
    """
    file = environment.state / "variables.json"
    kept = {name: str(value) for name, value in read_state(file).items()}
    if new:
        write_atomic(file, json.dumps({**kept, **new}).encode())
    return {name: value for name, value in kept.items() if not os.environ.get(name)} | dict(new)


def enter(plan: Plan, folder: Path, environment: Environment, more: Mapping[str, str]) -> Setup:
    """Enter the environment for setup's own programs, with the variables `more` set first."""
    dropped = [*_MISLEADING, *(_LIMITS if os.environ.get("ENVSOLVE_ENTERED") else ())]
    before = {name: value for name, value in os.environ.items() if name not in dropped}
    variables = _after_script(_script(plan, folder), _with_prefix(before, environment) | dict(more))
    if plan.platform == "win-64":
        variables["PYTHONIOENCODING"] = "utf-8"
    return Setup(plan, folder, environment.real, variables)


def keep_script(setup: Setup) -> None:
    """Record in the environment how this folder enters it, for when the plan has moved on."""
    name = setup.variables["ENVSOLVE_FOLDER_KEY"]
    if setup.windows:
        write_atomic(setup.state / "plans" / f"{name}.txt", setup.plan.identity().encode())
    else:
        write_atomic(setup.state / "plans" / f"{name}.sh", (setup.folder / "env.sh").read_bytes())


def run_inside(plan: Plan, folder: Path, environment: Environment, command: Sequence[str]) -> int:
    """Run a command in the environment, with its arguments untouched by any shell.

    On Linux it takes the place of this process, so that every signal reaches it.
    """
    if plan.platform == "win-64":
        env = entered(plan, folder, environment)
        program = shutil.which(command[0], path=env["PATH"]) or command[0]
        try:
            return _call([program, *command[1:]], env)
        except FileNotFoundError:
            events.note(f"error: {program} is no program of this environment")
            return programs.NOT_FOUND
    folder, lock = _script(plan, folder).parent, str(environment.state / users.IN_USE)
    is_usual = not environment.named and not migrations.build_records(environment.state)
    if is_usual and environment.finished:
        with contextlib.suppress(OSError, InputError):
            write_atomic(unlinked(folder, CHECKED), running.note(str(folder), lock))
    return running.become(str(folder), lock, list(command), _with_prefix(os.environ, environment))


def _call(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Ctrl-C is the program's to answer: it may be a shell, or save a checkpoint."""
    with programs.started(command, env=env, stdin=None) as process:
        while process.returncode is None:
            try:
                process.wait()
            except Terminated:
                raise
            except KeyboardInterrupt:
                continue
    return process.returncode
