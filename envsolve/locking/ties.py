"""Keeping a binary that was built for one torch from being locked beside another.

A package's cap on torch gives way where the GPU needs a later torch. That is harmless for Python
code, but a library that links to torch loads only beside the release that it was built for.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from envsolve.index import archives
from envsolve.index.listings import Release
from envsolve.index.releases import Releases
from envsolve.locking.pip_request import PipRequest
from envsolve.locking.resolver import Solution
from envsolve.model.errors import NoSolution
from envsolve.model.plan import Plan
from envsolve.model.requirements import FAMILY, name_of, with_spec
from envsolve.model.versions import both, rules_out, sort_key

_HEAD = 4 << 20  # a library names what it links to near its start
_MOST_LIBRARIES, _MOST_RELEASES = 8, 60
_LINK = re.compile(rb"lib(torch(_cpu|_python)?|c10)\.so\0|(torch_cpu|c10)\.dll\0")
Solve = Callable[[PipRequest], tuple[str, Solution]]


class Solved(NamedTuple):
    answer: str
    solution: Solution
    moved: set[str]  # the binaries that were taken at another release


def solved(plan: Plan, request: PipRequest, solve: Solve) -> Solved:
    """Solve, and again with each such binary at its nearest release for the plan's torch.

    Raises NoSolution where one has none.
    """
    torch, releases, moved = plan.toolchain.torch, Releases(plan), set[str]()
    while True:
        answer, solution = solve(request)
        if not (torch and any(cap.name in FAMILY for cap in solution.request.lifted)):
            return Solved(answer, solution, moved)
        users = sorted(solution.parents.get("torch", set()) - {*FAMILY, *moved})
        found = (releases.best(n, f"=={v}", None) for n in users if (v := solution.versions[n]))
        misfit = next(
            (one for one in found if one and is_tied_elsewhere(one, torch, releases)), None
        )
        if misfit is None:
            return Solved(answer, solution, moved)
        name = name_of(misfit.filename.partition("-")[0])
        request = _with_release(request, name, _nearest(name, misfit, torch, releases), torch)
        moved.add(name)


def is_tied_elsewhere(release: Release, torch: str, releases: Releases) -> bool:
    if not release.is_wheel or release.filename.endswith("-any.whl"):
        return False
    return rules_out(_torch_spec(release, releases), torch) and _links_to_torch(release, releases)


def _torch_spec(release: Release, releases: Releases) -> str:
    about = archives.metadata_of(release.link, releases.client)
    specs = []
    for line in about.get_all("Requires-Dist", []):
        try:
            need = Requirement(line)
        except InvalidRequirement:
            continue
        if need.name == "torch" and "extra" not in str(need.marker):
            specs.append(str(need.specifier))
    return both(*specs[:1])


def _links_to_torch(release: Release, releases: Releases) -> bool:
    files = releases.files(release)
    libraries = sorted((path for path in files if path.endswith((".so", ".pyd"))), key=len)
    try:
        return any(_LINK.search(files[path]().read(_HEAD)) for path in libraries[:_MOST_LIBRARIES])
    except archives.UNREADABLE:
        return bool(libraries)


def _nearest(name: str, misfit: Release, torch: str, releases: Releases) -> str:
    later = [one for one in releases.of(name) if one.version > misfit.version and one.is_wheel]
    for release in later[:_MOST_RELEASES]:
        if not is_tied_elsewhere(release, torch, releases):
            return str(release.version)
    spec = _torch_spec(misfit, releases)
    raise NoSolution(
        (
            f"{name} {misfit.version} holds a library that is built for torch{spec}",
            f"the plan has torch {torch}, and no later release of {name} is built for that",
        ),
        (
            f"pass --torch '{spec}', if that serves your GPU",
            f"pass --skip {name}: that sets up the rest, and what imports it will not start",
        ),
    )


def _with_release(request: PipRequest, name: str, version: str, torch: str) -> PipRequest:
    pin = f"=={sort_key(version)}"
    return request._replace(
        requirements=[with_spec(r, pin) if name_of(r) == name else r for r in request.requirements],
        constraints=[*(c for c in request.constraints if name_of(c) != name), name + pin],
        dates={**request.dates, name: None},
        conflicts={**request.conflicts, name: [f"torch {torch}"]},
    )
