"""The order of setup's steps. Written by envsolve."""

import json
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple

from . import (
    bare_python,
    changes,
    checkpoint,
    clones,
    companions,
    compat,
    compilers,
    compiling,
    guard,
    links,
    migrations,
    ownership,
    packages,
    patches,
    staleness,
    submodules,
    upkeep,
    users,
    verify,
)
from .context import OUT, PLAN, RECIPE, REPO, STATE, site_folders
from .leftovers import plan_name
from .report import REPORT
from .tools import Failure, read_state, say, write_atomic

_LINUX = PLAN["platform"] != "win-64"


class Step(NamedTuple):
    name: str
    run: Callable[[], None]
    title: str = ""
    needed: object = True


def _take_over() -> None:
    """Before anything changes: say whose the environment is, and save what a failure puts back."""
    prefix = STATE.parent
    previous = Path(f"{prefix}.previous")
    ownership.claim_new(prefix)
    bare_python.install_inside()
    installs = (i for i in RECIPE["installs"] if i["kind"] in ("pip", "setup"))
    linked = RECIPE["python_path"] or any(i["editable"] or not i["inplace"] for i in installs)
    users.register(prefix, OUT, linked=bool(linked))
    guard.settle(REPO, guard.Builder(plan_name(OUT, REPO)))  # for a setup that was killed
    for state in (STATE, previous / "envsolve"):
        migrations.move_into_repo(state, REPO, OUT)
    upkeep.tidy(prefix, REPO, OUT)
    if (previous / "envsolve" / "toolchain").exists():
        checkpoint.save(previous, REPO)


def _keep() -> None:
    """With its packages in, the environment is of use, and setup no longer removes it unasked."""
    if (STATE / "unfinished").exists():
        (STATE / "unfinished").unlink()


def _patch() -> None:
    patches.apply_all(REPO, OUT / "patches")


_FIRST = (Step("take-over", _take_over),)
_PACKAGES = (
    Step("torch", packages.install_torch, "Installing torch"),
    Step("requirements", packages.install_requirements, "Installing the requirements"),
    Step("keep", _keep),
)
# After these, nothing needs the network.
_PREPARING = (
    Step("compat", compat.install),
    Step("link", links.link, needed=_LINUX),
    Step("compilers", compilers.wrap, needed=_LINUX and PLAN["compiler"]),
    Step("bare-python", bare_python.install),
    Step("submodules", submodules.fetch_submodules, "Fetching submodules", RECIPE["submodules"]),
    Step("clones", clones.fetch_clones, needed=RECIPE["clones"]),
    Step("patch", _patch, "Patching the sources" * bool(PLAN["patches"])),
    Step(
        "sources",
        companions.fetch_companions,
        "Fetching the packages that are tied to torch",
        RECIPE["packages"]["companions"],
    ),
)


def _build(only: List[str]) -> None:
    builds = compiling.Builds(only)
    tools = changes.Work("toolchain", [PLAN["toolchain"], platform.node()], ())
    if builds and PLAN["compiler"] and not tools.is_done():
        say("==> Checking the toolchain")
        verify.toolchain()
        tools.end()
    builds.run()


def _verify(flags: List[str], last: Dict[str, Any]) -> bool:
    """A check that passed holds while the plan, the repo, the packages and the machine stay."""
    machine = [platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES")]
    names = sorted(path.name for site in site_folders() for path in site.glob("*-info"))
    files = [*OUT.glob("steps/*.py"), *STATE.glob("companions/*")]
    files += staleness.records_of(STATE, OUT).glob("*.json")
    stamps = {**changes.sources(), **changes.stamps(files)}
    check = changes.Work("verify", [PLAN, machine, names], stamps)
    if last.get("ready") and check.is_done() and not staleness.stale_builds(STATE, OUT):
        say("==> Nothing has changed since the last check")
        write_atomic(REPORT, json.dumps(last, indent=1).encode())
        return True
    say("==> Verifying")
    check.begin()
    ready = bool(verify.everything(*flags)["ready"])
    if ready:
        check.end()
    return ready


def _setup(flags: List[str]) -> None:
    jobs = os.environ.get("MAX_JOBS") or "1"
    if not re.fullmatch(r"[0-9]{1,9}", jobs):
        raise Failure(f"MAX_JOBS={jobs!r} is not a number. Set it like MAX_JOBS=4, or unset it.")
    last = read_state(REPORT)
    if REPORT.exists():
        REPORT.unlink()
    for step in _FIRST + (() if "--active" in flags else _PACKAGES) + _PREPARING:
        if step.needed:
            if step.title:
                say(f"==> {step.title}")
            step.run()
    only = [flag.partition("=")[2] for flag in flags if flag.startswith("--only=")]
    if "--no-build" in flags:
        compiling.retire_records()
    else:
        _build(only)
    if _verify(flags + ["--only"] * bool(only), last):
        script = OUT / ("env.sh" if _LINUX else "env.ps1")
        say(f"==> Done. To enter the environment, source {script}")


def _run(command: str, *flags: str) -> None:
    if command == "setup":
        _setup(list(flags))
    elif command == "verify":
        verify.everything(*flags)
    elif command in ("build", "jit"):
        compiling.Builds(flags).run()
    elif command == "unpatch":
        restored = [f"restored {name}" for name in patches.undo_all(REPO)]
        say("\n".join(restored) or "no patch is applied")
    else:
        next(step for step in _FIRST + _PACKAGES + _PREPARING if step.name == command).run()


def main(arguments: List[str]) -> None:
    os.environ["ENVSOLVE_RUNNER"] = "1"  # for inside.py
    try:
        _run(*arguments)
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
