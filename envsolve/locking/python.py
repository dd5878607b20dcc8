"""requirements.lock and companions.lock."""

import re
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from packaging.requirements import Requirement

from envsolve.kb import Knowledge
from envsolve.locking import commits
from envsolve.locking.resolvers import run_uv
from envsolve.locking.tools import failure, public
from envsolve.plan import Companion, Deviation, Plan
from envsolve.specs import exact
from envsolve.steps.relax import FAMILY, Request, name_of, renamed, request_for
from envsolve.values import Value

Solver = Callable[[Plan, Request, str, Path], tuple[str, Request]]
_STATED = "# asked: "


class PythonLock(Value, frozen=True):
    requirements: str
    companions: str
    count: int
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]


def lock_python(
    plan: Plan, solve: Solver, old: str, old_companions: str, scratch: Path
) -> PythonLock:
    companions = plan.recipe.packages.companions
    kept = dict(re.findall(rf"^{_STATED}(.+?)\r?\n(.+?)\r?$", old_companions, re.M))

    def pin(companion: Companion) -> str:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        return kept.get(public(companion.requirement)) or _pin(plan, companion, folder)

    with ThreadPoolExecutor() as pool:
        pinned = list(pool.map(pin, companions))
    # The dependencies of a package that no table knows are read from it, unless it compiles.
    unknown = [p for c, p in zip(companions, pinned, strict=True) if c.with_deps and not c.compiled]
    request = _request(plan, unknown)
    # A git line among the old pins is how uv keeps that commit.
    gits = [line for line in old_companions.splitlines() if " @ git+" in line and line[0] != "#"]
    answer, final = solve(plan, request, "\n".join([*_entries(old).values(), *gits]), scratch)

    entries = _entries(answer)
    pinned = _named_as(pinned, (*final.requirements, *final.deferred, *entries.values()))
    own = {name_of(line) for line in pinned}
    others = {name: entry for name, entry in entries.items() if name not in own}
    hashed = [entry for entry in others.values() if "--hash" in entry]
    further = [entry for entry in others.values() if "--hash" not in entry]
    further += [line for line in final.deferred if name_of(line) not in own]
    lines = [f"{_STATED}{c.requirement}\n{p}" for c, p in zip(companions, pinned, strict=True)]

    unread = [
        *map(name_of, final.deferred),
        *(c.name for c in companions if c.with_deps and c.compiled),
    ]
    warnings = [
        f"The dependencies of {n} are not locked: reading them needs a build." for n in unread
    ]
    if request.as_of and not final.as_of:
        warnings.append(
            f"Packages are the newest: this index or engine cannot keep to {request.as_of}."
        )
    versions = {n: m[1] for n, e in entries.items() if (m := re.match(r"\S+==(\S+)", e))}
    return PythonLock(
        public("".join(f"{line}\n" for line in (*request.links, *hashed))),
        public("".join(f"{line}\n" for line in (*lines, *further))),
        len(hashed) + len(pinned) + len(further),
        _deviations(request, final, versions),
        tuple(warnings),
    )


def _entries(text: str) -> dict[str, str]:
    """Each pin with its hashes. Anything else, such as the marks of a merge, is passed over."""
    pattern = r"^[\w.-]+(?:==[\w.+!-]+| @ \S+)(?: \\\n +--hash=\w+:\w+)*"
    return {name_of(e): e for e in re.findall(pattern, text.replace("\r\n", "\n"), re.M)}


def _named_as(lines: list[str], solved: Iterable[str]) -> list[str]:
    """`lines`, each URL under the name that the resolver found in its package."""

    def url(line: str) -> str:
        return line.partition(" @ ")[2].partition(" ")[0].replace(":///", ":/")  # as pip-tools

    names = {url(line): name_of(line) for line in solved if url(line)}
    return [renamed(line, names[url(line)]) if url(line) in names else line for line in lines]


def _request(plan: Plan, unknown: list[str]) -> Request:
    recipe, request = plan.recipe, request_for(msgspec.to_builtins(plan))
    # As pages of links, PyTorch's index serves torch and shadows nothing else on PyPI.
    pages = [f"{recipe.torch_index}/{name_of(r)}/" for r in recipe.torch if recipe.torch_index]
    wheels = Knowledge().wheels.items()
    return request._replace(
        requirements=(*request.requirements, *unknown),
        binary=[n for (n, on), w in wheels if on == plan.platform and w.pythons.get(plan.python)],
        absent=(*request.absent, *(() if recipe.torch else FAMILY)),
        links=(*(f"--find-links {page}" for page in pages), *request.links),
    )


def _pin(plan: Plan, companion: Companion, scratch: Path) -> str:
    line = companion.requirement
    if " @ git+" in line:
        return commits.pin(line, scratch)
    requirement = Requirement(line)
    if requirement.url or exact(str(requirement.specifier)):
        return line
    date = plan.recipe.packages.as_of
    for as_of in (str(date), None) if date else (None,):
        outcome = run_uv(plan, Request((line,), as_of=as_of), "", scratch, "--no-deps")
        if outcome.ok:
            return outcome.output.strip()
    raise failure(f"cannot find a release of {line}", outcome.messages, "Check the index.")


def _deviations(stated: Request, final: Request, versions: dict[str, str]) -> tuple[Deviation, ...]:
    found = []
    for line in (*stated.requirements, *stated.soft):
        name, spec = name_of(line), Requirement(line).specifier
        if name in versions and not spec.contains(versions[name], prereleases=True):
            why = "the resolver found no way to keep that beside the other requirements"
            found.append(Deviation(name, str(spec), versions[name], why))
    for name, date in final.dates.items():
        if date and final.as_of and name in versions:
            why = "no release of that time fits"
            found.append(Deviation(name, f"as of {stated.as_of}", versions[name], why))
    return tuple(found)
