"""Running uv or pip-tools for a hashed list of packages."""

import platform
import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from envsolve.errors import InputError
from envsolve.locking.mirrors import uv_environment
from envsolve.locking.tools import Outcome, failure, find, glibc_minor, machine, run, write_lines
from envsolve.plan import Plan
from envsolve.steps.relax import Request, solve

_NETWORK = "Check the network and the index that pip is configured to use."
_CONFLICT = "Correct that requirement in the repo, then run `envsolve resolve` and lock again."


@lru_cache(1)
def _mirrors(scratch: Path) -> dict[str, str]:
    """Read once for each lock."""
    return uv_environment()


def run_uv(plan: Plan, request: Request, old: str, scratch: Path, *extra: str) -> Outcome:
    """One try. The pins in `old` are kept wherever the request still admits them."""
    from uv import find_uv_bin

    (scratch / "pins.txt").write_text(old, encoding="utf-8")
    # A source package's metadata may be read, but never by a build that installs torch.
    builds = write_lines(
        scratch / "builds.txt", [*plan.recipe.packages.build_constraints, "torch<0"]
    )
    command = [find_uv_bin(), "pip", "compile", *_inputs(request, scratch), *extra]
    command += ["--python", sys.executable, "--no-python-downloads", "--build-constraints", builds]
    command += ["--python-version", f"{plan.python}.99", "--python-platform", _target(plan)]
    # Whatever uv.toml says, each line of the answer is a bare name and its version.
    command += ["--no-universal", "--strip-extras", "--strip-markers"]
    command += ["--excludes", write_lines(scratch / "absent.txt", request.absent)]
    command += ["--index-strategy", "unsafe-best-match"] if request.links else []
    command += [f"--only-binary={name}" for name in request.binary]
    command += request.date_options()
    return run(command, scratch, _mirrors(scratch))


def solve_with_uv(plan: Plan, request: Request, old: str, scratch: Path) -> tuple[str, Request]:
    """The list, and the request as it stood when it had an answer."""
    outcomes: list[Outcome] = []

    def attempt(request: Request) -> str:
        # With no pins to keep, listings that uv has cached may hide the newest releases.
        fresh = () if old or outcomes else ("--upgrade",)
        outcomes.append(run_uv(plan, request, old, scratch, "--generate-hashes", *fresh))
        return "" if outcomes[-1].ok else outcomes[-1].messages

    final, refusal = solve(request, attempt)
    if not refusal:
        return outcomes[-1].output, final
    if re.search("No solution found|Failed to (download and )?build", refusal):
        raise failure("the Python packages cannot be solved", refusal, _CONFLICT)
    raise failure("cannot read the package index", refusal, _NETWORK)


def solve_with_pip_tools(
    plan: Plan, request: Request, old: str, scratch: Path
) -> tuple[str, Request]:
    """pip-compile knows only its own Python and platform, and one date; it relaxes nothing."""
    program = find("pip-compile", hint="Install envsolve's `engines` extra, or drop --pip-engine.")
    nothing = write_lines(scratch / "nothing.in", [])
    header = run([program, nothing, "--output-file", "-"], scratch).output
    machines = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "AMD64": "win-64"}
    if f"Python {plan.python}\n" not in header.replace("\r", "") or (
        machines.get(platform.machine()) != plan.platform or request.absent
    ):
        raise InputError(
            f"this pip-compile cannot lock for Python {plan.python} on {plan.platform}"
            + (" without torch" if request.absent else ""),
            f"Put one that runs on Python {plan.python} first on PATH, or drop --pip-engine.",
        )
    # pip refuses a URL under any name but its package's own, and the name may be a guess.
    bare = tuple(re.sub(r"^[\w.-]+ @ ", "", line) for line in request.requirements)
    inputs = _inputs(request._replace(requirements=bare), scratch)
    command = [program, *inputs, "--generate-hashes", "--allow-unsafe"]
    command += ["--no-emit-index-url", "--no-emit-find-links", "--no-emit-trusted-host"]
    command += ["--no-emit-options", "--strip-extras", "--no-config", "--quiet"]
    for as_of in dict.fromkeys((request.as_of, None)):
        (scratch / "pins.txt").write_text(old, encoding="utf-8")
        dated = ["--uploaded-prior-to", f"{as_of}T23:59:59Z"] if as_of else []
        outcome = run([*command, *dated], scratch)
        if outcome.ok:
            pins = (scratch / "pins.txt").read_text(encoding="utf-8")
            return pins, request._replace(as_of=as_of)
    raise failure("pip-compile failed", outcome.messages, _NETWORK)


def _inputs(request: Request, scratch: Path) -> Sequence[str]:
    lines = (*request.links, *request.fixed, *request.requirements)
    limits = write_lines(scratch / "limits.txt", (*request.constraints, *request.soft))
    listed = write_lines(scratch / "lines.in", lines)
    return [listed, "-c", limits, "--output-file", "pins.txt", "--no-header", "--no-annotate"]


def _target(plan: Plan) -> str:
    if plan.platform == "win-64":
        return "x86_64-pc-windows-msvc"
    glibc = glibc_minor(35, plan)
    known = glibc if glibc >= 31 else 28 if glibc >= 28 else 17
    return f"{machine(plan)}-manylinux_2_{known}"
