"""Running uv or pip-tools for a hashed list of packages."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli

from envsolve.host import native_platform
from envsolve.index.pip_config import uv_variables
from envsolve.locking.pip_request import PipRequest, request_for
from envsolve.locking.resolver import (
    PLAIN,
    Resolver,
    Solution,
    Uv,
    cached_index,
    end_of,
    write_lines,
)
from envsolve.locking.tools import Unsolvable, failure, find, glibc_minor, run
from envsolve.locking.uv_errors import UvError
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.model.pinned import preferred
from envsolve.model.plan import Plan
from envsolve.model.requirements import FAMILY, name_of, torch_pages
from envsolve.model.target import MACHINES

_NETWORK = "Check the network and the index that pip is configured to use."
_CONFLICT = "Correct that requirement, or leave it out with --skip NAME."


def mirrors_of(pip: Mapping[str, str], *, main_index_only: bool) -> dict[str, str]:
    """Return pip's settings as uv's variables, but for those that the user has set."""
    of_pip = uv_variables(pip, main_index_only=main_index_only)
    of_pip["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip chooses
    return {name: value for name, value in of_pip.items() if name not in os.environ}


def uv_for(
    plan: Plan,
    mirrors: Mapping[str, str],
    old: str,
    scratch: Path,
    python: str | Path = sys.executable,
    wrap: Callable[[Uv], Uv] = lambda uv: uv,
) -> Resolver:
    """Return this Python's uv, resolving for the plan's Python and platform."""
    from uv import find_uv_bin

    target = ["--python", str(python), "--no-python-downloads"]
    target += ["--python-version", f"{plan.python}.99", "--python-platform", _target(plan)]
    # With no pins to keep, listings that uv has cached may hide the newest releases.
    newest = not (old or preferred(plan))
    target += ["--upgrade"] if newest else []
    index, emptied = cached_index({**os.environ, **mirrors}, newest=newest)
    mirrors = {**mirrors, **emptied}

    def uv(words: Sequence[str]) -> str:
        done = run([find_uv_bin(), "pip", *words, *target], scratch, mirrors)
        if done.code:
            raise UvError(done.stderr)
        return done.stdout

    return Resolver(wrap(uv), scratch, old, index)


def _explained(error: UvError, request: PipRequest) -> EnvsolveError:
    if error.names and set(error.names) <= set(map(name_of, request.fixed)):
        # The knowledge has those releases, so it is a mirror that lacks them.
        return failure("the Python packages cannot be solved from this index", error.text, _NETWORK)
    if error.names or error.unbuilt:
        return failure("the Python packages cannot be solved", error.text, _CONFLICT, Unsolvable)
    return failure("cannot read the package index", error.text, _NETWORK)


def solution_of(uv: Resolver, request: PipRequest) -> Solution:
    try:
        return uv.resolve(request)
    except UvError as error:
        raise _explained(error, request) from None


def _by_place(plan: Plan, pins: Sequence[str], links: Sequence[str]) -> list[PipRequest]:
    """Return a request for the pins, and one for torch's family if that has its own index.

    PyPI may hold another build of the same version.
    """
    pages = torch_pages(plan.recipe.torch_index, pins)
    family = [pin for pin in pins if pages and name_of(pin) in FAMILY]
    others = [pin for pin in pins if pin not in family]
    return [
        PipRequest(others, links=list(dict.fromkeys((*pages, *links)))),
        PipRequest(family, links=["--no-index", *pages]),
    ]


def solve_with_uv(
    plan: Plan, request: PipRequest, mirrors: Mapping[str, str], old: str, scratch: Path
) -> tuple[str, Solution]:
    """Return the list with its hashes, and the solution."""
    uv = uv_for(plan, mirrors, old, scratch)
    solution = solution_of(uv, request)
    others, family = _by_place(plan, list(solution.pins.values()), request.links)
    try:
        hashed = _hashed(uv, others._replace(build_tools=request.build_tools))
        hashed += _hashed_by_file(uv, family) if family.fixed else ""
    except UvError as error:
        raise _explained(error, request) from None
    return hashed, solution._replace(request=solution.request._replace(links=others.links))


def files_of(plan: Plan, uv: Resolver, pins: Sequence[str]) -> list[dict[str, Any]]:
    """Return the pins as the entries of a pylock.toml. Raises UvError."""
    pages = (
        one.find_links for one in plan.recipe.packages.companions if one.wheel and not one.source
    )
    links = [*request_for(plan).links, *(f"--find-links {page}" for page in pages if page)]
    others, family = _by_place(plan, pins, links)
    exactly = [pin.replace("==", "===") for pin in others.fixed]  # and with no other local version
    requests = (others._replace(fixed=exactly), family)
    return [entry for request in requests if request.fixed for entry in _listed(uv, request)]


def _hashed(uv: Resolver, request: PipRequest) -> str:
    """Return the pins with their hashes. In this format uv gives none for a page of links."""
    listing = uv.run(request, "compile", "--no-deps", "--generate-hashes", *PLAIN, "--no-annotate")
    bare = re.compile(r"^([\w.-]+==\S+)\r?\n", re.MULTILINE)
    if pins := bare.findall(listing):
        return bare.sub("", listing) + _hashed_by_file(uv, request._replace(fixed=pins))
    return listing


def _listed(uv: Resolver, request: PipRequest) -> list[dict[str, Any]]:
    """Return each pin with the files that suit the plan, and their hashes."""
    listing = uv.run(request, "compile", "--no-deps", "--format=pylock.toml", *PLAIN)
    entries: list[dict[str, Any]] = tomli.loads(listing)["packages"]
    for entry in entries:
        if entry.get("wheels"):
            entry.pop("sdist", None)
        alone = (entry[kind] for kind in ("sdist", "archive") if kind in entry)
        for file in (*entry.get("wheels", ()), *alone):
            if "path" in file:
                file["path"] = str((uv.folder / file["path"]).resolve())
            if not file.get("hashes", {}).get("sha256"):  # the page states none: uv fetches it
                url = file.get("url") or Path(file["path"]).as_uri()
                direct = request._replace(fixed=[f"{entry['name']} @ {url}"])
                answer = uv.run(direct, "compile", "--no-deps", "--generate-hashes", *PLAIN)
                file["hashes"] = dict(re.findall(r"--hash=(\w+):(\w+)", answer))
    return entries


def _hashed_by_file(uv: Resolver, request: PipRequest) -> str:
    """Return the pins with the hashes of the files that suit the plan."""
    text = ""
    for entry in _listed(uv, request):
        files = entry.get("wheels") or [entry["sdist"]]
        sums = {f"--hash=sha256:{file['hashes']['sha256']}" for file in files}
        text += " \\\n    ".join([f"{entry['name']}=={entry['version']}", *sorted(sums)]) + "\n"
    return text


def solve_with_pip_tools(
    plan: Plan, request: PipRequest, mirrors: Mapping[str, str], old: str, scratch: Path
) -> tuple[str, Solution]:
    """Solve with pip-compile, which knows only its own Python and platform, and relaxes nothing."""
    program = find("pip-compile", hint="Install envsolve's `engines` extra, or drop --pip-engine.")
    nothing = write_lines(scratch / "nothing.in", [])
    header = run([program, nothing, "--output-file", "-"], scratch).stdout
    same_python = f"Python {plan.python}\n" in header.replace("\r", "")
    if not same_python or native_platform() != plan.platform or request.absent:
        raise InputError(
            f"this pip-compile cannot lock for Python {plan.python} on {plan.platform}"
            + (" without torch" if request.absent else ""),
            f"Put one that runs on Python {plan.python} first on PATH, or drop --pip-engine.",
        )
    # pip refuses a URL under any name but its package's own, and the name may be a guess.
    bare = tuple(re.sub(r"^[\w.-]+ @ ", "", line) for line in request.requirements)
    listed = write_lines(scratch / "lines.in", (*request.links, *request.fixed, *bare))
    limits = write_lines(scratch / "limits.txt", (*request.constraints, *request.soft))
    command = [program, listed, "-c", limits, "--output-file", "pins.txt"]
    command += ["--no-header", "--no-annotate", "--generate-hashes", "--allow-unsafe"]
    command += ["--no-emit-index-url", "--no-emit-find-links", "--no-emit-trusted-host"]
    command += ["--no-emit-options", "--strip-extras", "--no-config", "--quiet"]
    for as_of in dict.fromkeys((request.as_of, None)):
        (scratch / "pins.txt").write_text(old, encoding="utf-8")
        dated = ["--uploaded-prior-to", end_of(as_of)] if as_of else []
        done = run([*command, *dated], scratch)
        if done.code == 0:
            pins = (scratch / "pins.txt").read_text(encoding="utf-8")
            return pins, Solution(request._replace(as_of=as_of), {})
    raise failure("pip-compile failed", done.stderr, _NETWORK)


def _target(plan: Plan) -> str:
    if plan.platform == "win-64":
        return "x86_64-pc-windows-msvc"
    glibc = glibc_minor(35, plan)
    if glibc < 31:  # uv has no targets between these
        glibc = 28 if glibc >= 28 else 17
    return f"{MACHINES[plan.platform]}-manylinux_2_{glibc}"
