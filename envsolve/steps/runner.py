"""The order of setup's steps. Written by envsolve."""

import sys
from typing import Callable, List, NamedTuple

from . import (
    bare_python,
    building,
    companions,
    compat,
    jit,
    links,
    packages,
    patches,
    submodules,
    verify,
)
from .context import OUT, PLAN, RECIPE, REPO, STATE
from .report import REPORT
from .tools import Failure, say

_ENTER = "env.ps1" if PLAN["platform"] == "win-64" else "env.sh"


class Step(NamedTuple):
    name: str
    run: Callable[[], None]
    title: str = ""
    needed: object = True


def _patch() -> None:
    patches.apply_all(REPO, OUT / "patches")


def _keep() -> None:
    """With its packages in, the environment is of use, and setup no longer removes it unasked."""
    if (STATE / "unfinished").exists():
        (STATE / "unfinished").unlink()


_PACKAGES = (
    Step("torch", packages.install_torch, "Installing torch"),
    Step("requirements", packages.install_requirements, "Installing the requirements"),
    Step("keep", _keep),
)
_BUILD = (
    Step("compat", compat.install),
    Step("link", links.link, needed=PLAN["platform"] != "win-64"),
    Step("bare-python", bare_python.install),
    Step("toolchain", verify.toolchain, "Checking the toolchain", PLAN["compiler"]),
    Step("submodules", submodules.fetch_submodules, "Fetching submodules", RECIPE["submodules"]),
    Step("patch", _patch, "Patching the sources" * bool(PLAN["patches"])),
    Step(
        "companions",
        companions.install_companions,
        "Installing the packages that are tied to torch" * bool(RECIPE["packages"]["companions"]),
    ),
    Step("build", building.build_all),
    Step("jit", jit.compile_ahead, "Compiling the JIT extensions", RECIPE["jit"]),
)


def _run(command: str, *flags: str) -> None:
    if command == "unpatch":
        say(
            "\n".join(f"restored {name}" for name in patches.undo_all(REPO))
            or "no patch is applied"
        )
    elif command == "verify":
        verify.everything(*flags)
    elif command == "setup":
        if REPORT.exists():
            REPORT.unlink()
        for step in (() if "--active" in flags else _PACKAGES) + _BUILD:
            if step.needed:
                if step.title:
                    say(f"==> {step.title}")
                step.run()
        say("==> Verifying")
        if verify.everything(*flags)["ready"]:
            say(f"==> Done. To enter the environment, source {OUT / _ENTER}")
    else:
        next(step for step in _PACKAGES + _BUILD if step.name == command).run()


def main(arguments: List[str]) -> None:
    try:
        _run(*arguments)
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
