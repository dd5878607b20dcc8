"""requirements.lock and companions.lock."""

import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from envsolve.index.channels import uv_environment
from envsolve.index.sources import Clone, split_git
from envsolve.kb import Knowledge
from envsolve.locking.relax import Refusal, Request, request_for
from envsolve.locking.resolver import PLAIN, Solution, deviations
from envsolve.locking.resolvers import uv_for
from envsolve.locking.supplied import Supplied
from envsolve.locking.tools import failure, public
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Companion, Deviation, Plan
from envsolve.model.requirements import name_of, renamed, spec_of, torch_pages
from envsolve.model.specs import exact
from envsolve.model.values import Value
from envsolve.solver.packages.pins import compiled
from envsolve.solver.packages.refs import with_ref

Solver = Callable[[Plan, Request, Mapping[str, str], str, Path], tuple[str, Solution]]
_STATED = "# asked: "


class PythonLock(Value, frozen=True):
    requirements: str
    companions: str
    count: int
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]


def lock_python(
    plan: Plan, solve: Solver, old: str, old_companions: str, scratch: Path, torch: Supplied
) -> PythonLock:
    companions, mirrors = plan.recipe.packages.companions, uv_environment()
    kept = dict(re.findall(rf"^{_STATED}(.+?)\r?\n(.+?)\r?$", old_companions, re.M))

    def pin(companion: Companion) -> str:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        return kept.get(companion.requirement) or _pin(plan, companion, mirrors, folder)

    with ThreadPoolExecutor() as pool:
        pinned = list(pool.map(pin, companions))
    # The dependencies of a package that no table knows are read from it, unless it compiles.
    unknown = [p for c, p in zip(companions, pinned, strict=True) if c.with_deps and not c.compiled]
    request = _request(plan, unknown, torch)
    # A git line among the old pins is how uv keeps that commit.
    gits = [line for line in old_companions.splitlines() if " @ git+" in line and line[0] != "#"]
    old_pins = "\n".join([*_entries(old).values(), *gits])
    answer, solution = solve(plan, request, mirrors, old_pins, scratch)
    final, entries = solution.request, _entries(answer)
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
    warnings += (f"{name} cannot be had, and is left out." for name in final.left_out)
    if request.as_of and not final.as_of:
        warnings.append(
            f"Packages are the newest: this index or engine cannot keep to {request.as_of}."
        )
    bare = {name: entry.partition(" \\")[0] for name, entry in entries.items()}
    return PythonLock(
        "".join(f"{line}\n" for line in (*final.links, *hashed)),
        "".join(f"{line}\n" for line in (*lines, *further)),
        len(hashed) + len(pinned) + len(further),
        tuple(deviations(request, solution._replace(pins=bare))),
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


def _request(plan: Plan, unknown: list[str], torch: Supplied) -> Request:
    request = request_for(plan)
    return request._replace(
        requirements=(*request.requirements, *unknown),
        binary=request.binary or compiled(Knowledge(), plan.platform, plan.python),  # older plans
        absent=(*request.absent, *torch.names),
        soft=(*request.soft, *torch.limits),
        links=(*torch_pages(plan.recipe.torch_index, plan.recipe.torch), *request.links),
    )


def _pin(plan: Plan, companion: Companion, mirrors: Mapping[str, str], scratch: Path) -> str:
    line = companion.source.pinned if companion.source else companion.requirement
    name, _, url = line.partition(" @ ")
    if url.startswith("git+"):
        remote, ref, _ = split_git(url)
        try:
            with Clone(remote) as clone:
                return f"{name} @ {with_ref(url, clone.commit(ref, str(companion.as_of or '')))}"
        except EnvsolveError as error:
            hint = "Check the network, and that requirement in the repo."
            raise failure(f"cannot pin {public(line)}", str(error), hint) from None
    if url or exact(spec_of(line)) or companion.find_links.endswith(".whl"):
        return line
    uv, date = uv_for(plan, mirrors, "", scratch), plan.recipe.packages.as_of
    page = companion.find_links
    links = ["--no-index", f"--find-links {page}"] if page else []
    for as_of in (str(date), None) if date else (None,):
        try:
            request = Request((line,), as_of=as_of, links=links)
            return uv.run(request, "compile", "--no-deps", "--no-annotate", *PLAIN).strip()
        except Refusal as refusal:
            messages = refusal.text
    raise failure(f"cannot find a release of {line}", messages, "Check the index.")
