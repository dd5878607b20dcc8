"""The command line of runner.pyz, to which setup.sh and setup.ps1 pass their arguments."""

import argparse
import json
import os
import sys
import zipfile
from pathlib import Path

import msgspec

from envsolve.model import events, others, programs, stored
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import locked
from envsolve.model.plan import Plan
from envsolve.model.report import Report
from envsolve.model.runner import FILE, RESTORED
from envsolve.setup import making, patches, report, runner
from envsolve.setup.environment import Environment, check_platform, environment_of
from envsolve.setup.progress import Progress


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("setup", description="Make the environment, and build.")
    parser.add_argument("--recreate", action="store_true", help="replace the environment")
    parser.add_argument("--no-build", action="store_true", help="stop before compiling")
    parser.add_argument("--only", action="append", default=[], help="build this part alone")
    parser.add_argument("--json", action="store_true", help="print the result of the checks")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--active", action="store_true", help="build in the active environment")
    mode.add_argument("--verify", action="store_true", help="only check what was built")
    mode.add_argument("--undo-patches", action="store_true", help="put the repo's sources back")
    return parser


def main(folder: Path, words: list[str]) -> None:
    flags = _parser().parse_args(words)
    try:
        with Progress(verbose=True).shown(), programs.stopped_by_signals():
            verdict = _run(stored.read(folder), folder, flags)
    except (EnvsolveError, OSError) as error:
        sys.exit(f"error: {error}\n{getattr(error, 'hint', '')}".strip())
    except KeyboardInterrupt:
        sys.exit(130)
    if verdict and flags.json:
        print(json.dumps(msgspec.to_builtins(verdict)))
    if verdict and not verdict.ok:
        sys.exit(f"error: {verdict.summary}")
    if verdict and not verdict.ready:
        print(verdict.summary, file=sys.stderr)


def _run(plan: Plan, folder: Path, flags: argparse.Namespace) -> Report | None:
    if flags.undo_patches:
        with locked(folder / ".lock"):
            names = patches.undo_all(Path(plan.repo))
            for other, _ in others.each(plan, folder):
                names += (f"{other.repo}/{name}" for name in patches.undo_all(Path(other.repo)))
        events.note("\n".join(f"restored {name}" for name in names) or "no patch is applied")
        return None
    check_platform(plan, folder)
    if flags.verify:
        verdict = runner.check(plan, folder, environment_of(folder))
        report.show([*verdict.checks, *verdict.starts])
        return verdict
    with locked(folder / ".lock"):
        return _set_up(plan, folder, flags)


def _set_up(plan: Plan, folder: Path, flags: argparse.Namespace) -> Report:
    with zipfile.ZipFile(folder / FILE) as archive:
        restored = archive.read(RESTORED)
    options = runner.Options(no_build=flags.no_build, only=tuple(flags.only), active=flags.active)
    if flags.active:
        return runner.set_up(plan, folder, _active(), restored, options)
    with making.held(folder, environment_of(folder), Path(plan.repo)) as environment:
        recreate = flags.recreate or _may_replace(plan, environment)
        options = msgspec.structs.replace(options, recreate=recreate)
        return runner.set_up(plan, folder, environment, restored, options)


def _active() -> Environment:
    named = [os.environ[name] for name in ("CONDA_PREFIX", "VIRTUAL_ENV") if name in os.environ]
    # Of the two, the one that was activated last is first on PATH.
    on_path = (os.path.dirname(folder) for folder in os.get_exec_path())
    prefix = next((folder for folder in on_path if folder in named), "".join(named[:1]))
    if not os.path.isdir(prefix):
        raise EnvsolveError(
            "no conda or virtual environment is active. Activate one, or drop --active."
        )
    return Environment(Path(prefix).absolute(), Path(prefix).resolve(), named=True)


def _may_replace(plan: Plan, environment: Environment) -> bool:
    why = environment.finished and environment.unfit(plan)
    if not (why and sys.stdin and sys.stdin.isatty()):
        return False
    question = f"The environment at {environment.prefix} {why}. Replace it? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().lower().startswith("y")
