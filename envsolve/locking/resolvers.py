"""Asking uv or pip-tools for a hashed list of packages."""

import datetime
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve.errors import InputError
from envsolve.locking.mirrors import uv_environment
from envsolve.locking.request import LockRequest, relax
from envsolve.locking.tools import Outcome, failure, find, glibc_minor, machine, run, write_lines
from envsolve.plan import Packages, Plan

ROUNDS = 60
_NETWORK = "Check the network and the index that pip is configured to use."
_CONFLICT = "Correct that requirement in the repo, then run `envsolve resolve` and lock again."


def ask_uv(plan: Plan, question: LockRequest, old: str, scratch: Path, *extra: str) -> Outcome:
    """One try. The pins in `old` are kept wherever the question still admits them."""
    from uv import find_uv_bin

    (scratch / "pins.txt").write_text(old, encoding="utf-8")
    # A source package's metadata may be read, but never by a build that installs torch.
    builds = write_lines(scratch / "builds.txt", [*Packages().build_constraints, "torch<0"])
    command = [find_uv_bin(), "pip", "compile", *_inputs(question, scratch), *extra]
    command += ["--python", sys.executable, "--no-python-downloads", "--build-constraints", builds]
    command += ["--python-version", f"{plan.python}.99", "--python-platform", _target(plan)]
    # Whatever uv.toml says, each line of the answer is a bare name and its version.
    command += ["--no-universal", "--strip-extras", "--strip-markers"]
    command += ["--excludes", write_lines(scratch / "absent.txt", question.absent)]
    command += ["--index-strategy", "unsafe-best-match"] if question.links else []
    command += [f"--only-binary={name}" for name in question.binary]
    if question.as_of:
        command += ["--exclude-newer", _end_of(question.as_of)]
        for name, date in question.dates:
            command += ["--exclude-newer-package", f"{name}={_end_of(date) if date else 'false'}"]
    return run(command, scratch, uv_environment())


def solve_with_uv(
    plan: Plan, question: LockRequest, old: str, scratch: Path
) -> tuple[str, LockRequest]:
    """The list, and the question as it stood when it had an answer."""
    first = ""
    for attempt in range(ROUNDS):
        # With no pins to keep, listings that uv has cached may hide the newest releases.
        fresh = () if old or attempt else ("--upgrade",)
        outcome = ask_uv(plan, question, old, scratch, "--generate-hashes", *fresh)
        if outcome.ok:
            return outcome.output, question
        if not re.search("No solution found|Failed to (download and )?build", outcome.messages):
            raise failure("cannot read the package index", outcome.messages, _NETWORK)
        # After a failed build, a later refusal says only that there is no wheel.
        first = first or (outcome.messages if "Failed to" in outcome.messages else "")
        relaxed = relax(question, outcome.messages)
        if relaxed is None:
            break
        question = relaxed
    raise failure("the Python packages cannot be solved", first + outcome.messages, _CONFLICT)


def solve_with_pip_tools(
    plan: Plan, question: LockRequest, old: str, scratch: Path
) -> tuple[str, LockRequest]:
    """pip-compile knows only its own Python and platform, and one date; nothing bends here."""
    program = find("pip-compile", hint="Install envsolve's `engines` extra, or drop --pip-engine.")
    nothing = write_lines(scratch / "nothing.in", [])
    header = run([program, nothing, "--output-file", "-"], scratch).output
    machines = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "AMD64": "win-64"}
    if f"Python {plan.python}\n" not in header.replace("\r", "") or (
        machines.get(platform.machine()) != plan.platform or question.absent
    ):
        raise InputError(
            f"this pip-compile cannot lock for Python {plan.python} on {plan.platform}"
            + (" without torch" if question.absent else ""),
            f"Put one that runs on Python {plan.python} first on PATH, or drop --pip-engine.",
        )
    # pip refuses a URL under any name but its package's own, and the name may be a guess.
    bare = tuple(re.sub(r"^[\w.-]+ @ ", "", line) for line in question.requirements)
    inputs = _inputs(replace(question, requirements=bare), scratch)
    command = [program, *inputs, "--generate-hashes", "--allow-unsafe"]
    command += ["--no-emit-index-url", "--no-emit-find-links", "--no-emit-trusted-host"]
    command += ["--no-emit-options", "--strip-extras", "--no-config", "--quiet"]
    for as_of in dict.fromkeys((question.as_of, None)):
        (scratch / "pins.txt").write_text(old, encoding="utf-8")
        dated = ["--uploaded-prior-to", _end_of(as_of)] if as_of else []
        outcome = run([*command, *dated], scratch)
        if outcome.ok:
            pins = (scratch / "pins.txt").read_text(encoding="utf-8")
            return pins, replace(question, as_of=as_of)
    raise failure("pip-compile failed", outcome.messages, _NETWORK)


def _inputs(question: LockRequest, scratch: Path) -> Sequence[str]:
    wanted = (*question.links, *question.fixed, *question.requirements)
    limits = write_lines(scratch / "limits.txt", (*question.constraints, *question.soft))
    listed = write_lines(scratch / "wanted.in", wanted)
    return [listed, "-c", limits, "--output-file", "pins.txt", "--no-header", "--no-annotate"]


def _end_of(date: datetime.date) -> str:
    """In UTC, as a bare date would be read in the machine's time zone."""
    return f"{date}T23:59:59Z"


def _target(plan: Plan) -> str:
    if plan.platform == "win-64":
        return "x86_64-pc-windows-msvc"
    glibc = glibc_minor(35, plan)
    known = glibc if glibc >= 31 else 28 if glibc >= 28 else 17
    return f"{machine(plan)}-manylinux_2_{known}"
