"""requirements.lock and companions.lock."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from envsolve.host.installed import describe
from envsolve.index import git
from envsolve.index.pip_config import pip_settings
from envsolve.kb import Knowledge
from envsolve.locking import ties
from envsolve.locking.conda import Record
from envsolve.locking.locks import ASKED, companion_pins
from envsolve.locking.pip_engines import mirrors_of, uv_for
from envsolve.locking.pip_request import PipRequest, request_for
from envsolve.locking.resolver import PLAIN, Resolver, Solution, deviations
from envsolve.locking.tools import failure
from envsolve.locking.uv_errors import UvError
from envsolve.model import git_urls
from envsolve.model.errors import EnvsolveError
from envsolve.model.pinned import preferred
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Companion, Deviation
from envsolve.model.private import redacted
from envsolve.model.requirements import (
    FAMILY,
    name_of,
    renamed,
    spec_of,
    torch_pages,
    versions_of,
    violates,
)
from envsolve.model.values import Value
from envsolve.model.versions import exact

Solver = Callable[[Plan, PipRequest, Mapping[str, str], str, Path], tuple[str, Solution]]


class PythonLock(Value, frozen=True):
    requirements: str
    companions: str
    count: int
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]


class Supplied(NamedTuple):
    """A torch that pip does not install. The lock leaves `names` out, and keeps to `limits`."""

    names: Sequence[str] = ()
    limits: Sequence[str] = ()


def lock_python(
    plan: Plan, solve: Solver, old: str, old_companions: str, scratch: Path, torch: Supplied
) -> PythonLock:
    companions = plan.recipe.packages.companions
    mirrors = mirrors_of(pip_settings(), main_index_only=True)
    kept, earlier = companion_pins(old_companions), preferred(plan)

    def pin(companion: Companion) -> str:
        uv = uv_for(plan, mirrors, "", Path(tempfile.mkdtemp(dir=scratch)))
        line = kept.get(companion.requirement)
        return line or pin_of(companion, plan, uv, earlier.get(companion.name, ""))

    with ThreadPoolExecutor() as pool:
        pinned = list(pool.map(pin, companions))
    request = request_with(plan, pinned, torch)
    # A git line among the old pins is how uv keeps that commit.
    gits = [line for line in old_companions.splitlines() if " @ git+" in line and line[0] != "#"]
    old_pins = "\n".join([*entries_of(old).values(), *gits])
    answer, solution, _ = ties.solved(
        plan, request, lambda one: solve(plan, one, mirrors, old_pins, scratch)
    )
    final, entries = solution.request, entries_of(answer)
    pinned = named_as(pinned, (*final.requirements, *final.deferred, *entries.values()))
    own = {name_of(line) for line in pinned}
    others = {name: entry for name, entry in entries.items() if name not in own}
    hashed = [entry for entry in others.values() if "--hash" in entry]
    further = [entry for entry in others.values() if "--hash" not in entry]
    further += [line for line in final.deferred if name_of(line) not in own]
    lines = [f"{ASKED}{c.requirement}\n{p}" for c, p in zip(companions, pinned, strict=True)]

    bare = {name: entry.partition(" \\")[0] for name, entry in entries.items()}
    return PythonLock(
        "".join(f"{line}\n" for line in (*final.links, *hashed)),
        "".join(f"{line}\n" for line in (*lines, *further)),
        len(hashed) + len(pinned) + len(further),
        tuple(deviations(request, solution._replace(pins=bare))),
        tuple(warnings(plan, request, final)),
    )


def warnings(plan: Plan, request: PipRequest, final: PipRequest) -> list[str]:
    """Return what is not solved. `final` is the request as it was relaxed."""
    unknown = (c.name for c in plan.recipe.packages.companions if c.with_deps and c.compiled)
    unread = [*map(name_of, final.deferred), *unknown]
    found = [f"The dependencies of {n} are not locked: reading them needs a build." for n in unread]
    found += (f"{name} cannot be had, and is left out." for name in final.left_out)
    if request.as_of and not final.as_of:
        found.append(
            f"Packages are the newest: this index or engine cannot keep to {request.as_of}."
        )
    return found


def entries_of(text: str) -> dict[str, str]:
    """Return each pin with its hashes. Other text, such as the marks of a merge, is passed over."""
    pattern = r"^[\w.-]+(?:==[\w.+!-]+| @ \S+)(?: \\\n +--hash=\w+:\w+)*"
    return {name_of(e): e for e in re.findall(pattern, text.replace("\r\n", "\n"), re.M)}


def named_as(lines: list[str], solved: Iterable[str]) -> list[str]:
    """Put each URL among `lines` under the name that the resolver found in its package."""

    def url(line: str) -> str:
        return line.partition(" @ ")[2].partition(" ")[0].replace(":///", ":/")  # as pip-tools

    names = {url(line): name_of(line) for line in solved if url(line)}
    return [renamed(line, names[url(line)]) if url(line) in names else line for line in lines]


def request_with(plan: Plan, pinned: Sequence[str], torch: Supplied) -> PipRequest:
    """`pinned` is a line for each companion."""
    request, pairs = request_for(plan), zip(plan.recipe.packages.companions, pinned, strict=True)
    # The dependencies of a package that no table knows are read from it, unless it compiles.
    unknown = [line for one, line in pairs if one.with_deps and not one.compiled]
    return request._replace(
        requirements=(*request.requirements, *unknown),
        binary=request.binary or Knowledge().hard_to_build(plan.platform, plan.python),
        absent=(*request.absent, *torch.names),
        soft=(*request.soft, *torch.limits),
        links=(*torch_pages(plan.recipe.torch_index, plan.recipe.torch), *request.links),
    )


def pin_of(companion: Companion, plan: Plan, uv: Resolver, earlier: str) -> str:
    """Return a line that names a companion's very commit or release. `earlier` stays if it can."""
    line = companion.source.pinned if companion.source else companion.requirement
    name, _, url = line.partition(" @ ")
    if url.startswith("git+"):
        remote, ref, _ = git_urls.split(url)
        try:
            with git.Remote(remote) as repo:
                return f"{name} @ {git_urls.with_ref(url, repo.commit(ref, companion.as_of))}"
        except EnvsolveError as error:
            hint = "Check the network, and that requirement in the repo."
            raise failure(f"cannot pin {redacted(line)}", str(error), hint) from None
    if url or exact(spec_of(line)) or companion.find_links.endswith(".whl"):
        return line
    if spec_of(earlier) and not violates(line, versions_of([earlier])) and "+" not in earlier:
        return earlier
    date, page = plan.recipe.packages.as_of, companion.find_links
    links = ["--no-index", f"--find-links {page}"] if page else []
    for as_of in dict.fromkeys((date, None)):
        try:
            request = PipRequest((line,), as_of=as_of, links=links)
            return uv.run(request, "compile", "--no-deps", "--no-annotate", *PLAIN).strip()
        except UvError as error:
            messages = error.text
    raise failure(f"cannot find a release of {line}", messages, "Check the index.")


def supplied(plan: Plan, records: Iterable[Record]) -> Supplied:
    """Return the torch that conda's `records` or the system brings, if either does."""
    if plan.recipe.torch or not plan.torch:
        return Supplied()
    return _by_conda(records) if plan.recipe.conda else _by_system(plan.recipe.system_python)


def _by_conda(records: Iterable[Record]) -> Supplied:
    family = [record for record in records if record.name in ("pytorch", *FAMILY)]
    lines = (name + spec for record in family for name, spec in record.dependencies.items())
    return Supplied(["torch", *(record.name for record in family)], _limits(lines))


def _by_system(python: str) -> Supplied:
    """Ask an installed Python. Another machine's is taken to have the whole family."""
    if (described := describe(python)) is None:
        return Supplied(FAMILY)
    names, lines = ["torch"], []
    for name in FAMILY:
        for found in metadata.distributions(name=name, path=described.search):
            names.append(name)
            lines += found.requires or []
    return Supplied(names, _limits(lines))


def _limits(lines: Iterable[str]) -> list[str]:
    """Return the lines that always hold and that pip can read. conda's may name a build."""
    limits = set()
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            if requirement.specifier and not requirement.marker and name_of(line) not in FAMILY:
                limits.add(f"{name_of(line)}{requirement.specifier}")
    return sorted(limits)
