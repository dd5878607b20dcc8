"""Running uv or pip-tools for a hashed list of packages."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomli

from envsolve.host import native_platform
from envsolve.locking.pip_request import PipRequest
from envsolve.locking.resolver import PLAIN, Resolver, Solution, cached_index, end_of, write_lines
from envsolve.locking.tools import failure, find, glibc_minor, run
from envsolve.locking.uv_errors import UvError
from envsolve.model.errors import InputError
from envsolve.model.plan import Plan
from envsolve.model.requirements import FAMILY, name_of, torch_pages
from envsolve.model.target import MACHINES

_NETWORK = "Check the network and the index that pip is configured to use."
_CONFLICT = "Correct that requirement in the repo, then run `envsolve resolve` and lock again."


def uv_for(plan: Plan, mirrors: Mapping[str, str], old: str, scratch: Path) -> Resolver:
    """Return this Python's uv, resolving for the plan's Python and platform."""
    from uv import find_uv_bin

    target = ["--python", sys.executable, "--no-python-downloads"]
    target += ["--python-version", f"{plan.python}.99", "--python-platform", _target(plan)]
    if not old:  # with no pins to keep, listings that uv has cached may hide the newest releases
        target.append("--upgrade")
    index, emptied = cached_index({**os.environ, **mirrors}, newest=not old)
    mirrors = {**mirrors, **emptied}

    def uv(words: Sequence[str]) -> str:
        done = run([find_uv_bin(), "pip", *words, *target], scratch, mirrors)
        if done.code:
            raise UvError(done.stderr)
        return done.stdout

    return Resolver(uv, scratch, old, index)


def solve_with_uv(
    plan: Plan, request: PipRequest, mirrors: Mapping[str, str], old: str, scratch: Path
) -> tuple[str, Solution]:
    """Return the list with its hashes, and the solution."""
    uv = uv_for(plan, mirrors, old, scratch)
    try:
        solution = uv.resolve(request)
        pins = list(solution.pins.values())
        pages = torch_pages(plan.recipe.torch_index, pins)
        links = list(dict.fromkeys((*pages, *request.links)))
        family = [pin for pin in pins if pages and name_of(pin) in FAMILY]
        others = [pin for pin in pins if pin not in family]
        hashed = _hashed(uv, PipRequest(others, links=links, build_tools=request.build_tools))
        if family:  # from that index alone: PyPI may hold another build of the same version
            hashed += _hashed_by_file(uv, PipRequest(family, links=["--no-index", *pages]))
    except UvError as error:
        if error.names or error.unbuilt:
            raise failure("the Python packages cannot be solved", error.text, _CONFLICT) from None
        raise failure("cannot read the package index", error.text, _NETWORK) from None
    return hashed, solution._replace(request=solution.request._replace(links=links))


def _hashed(uv: Resolver, request: PipRequest) -> str:
    """Return the pins with their hashes. In this format uv gives none for a page of links."""
    listing = uv.run(request, "compile", "--no-deps", "--generate-hashes", *PLAIN, "--no-annotate")
    bare = re.compile(r"^([\w.-]+==\S+)\r?\n", re.MULTILINE)
    if pins := bare.findall(listing):
        return bare.sub("", listing) + _hashed_by_file(uv, request._replace(fixed=pins))
    return listing


def _hashed_by_file(uv: Resolver, request: PipRequest) -> str:
    """Return the pins with the hashes of the files that suit the plan."""
    listing = uv.run(request, "compile", "--no-deps", "--format=pylock.toml", *PLAIN)
    text = ""
    for package in tomli.loads(listing)["packages"]:
        name, sums = package["name"], set()
        for file in package.get("wheels") or [package["sdist"]]:
            if sha256 := file.get("hashes", {}).get("sha256"):
                sums.add(f"--hash=sha256:{sha256}")
            else:  # the page states none, so uv must fetch the file
                url = file.get("url") or (uv.folder / file["path"]).resolve().as_uri()
                direct = request._replace(fixed=[f"{name} @ {url}"])
                answer = uv.run(direct, "compile", "--no-deps", "--generate-hashes", *PLAIN)
                sums.update(re.findall(r"--hash=\w+:\w+", answer))
        text += " \\\n    ".join([f"{name}=={package['version']}", *sorted(sums)]) + "\n"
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
