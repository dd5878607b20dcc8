"""Everything that a plan builds and that has changed, as jobs. Written by envsolve."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Sequence

from . import building, changes, companions, compilers, jit, leftovers, schedule
from .context import PLAN, RECIPE, REPO, STATE
from .schedule import Job, Output
from .tools import Failure

_Build = Callable[[Output, Dict[str, str]], bool]


class _Part(NamedTuple):
    name: str
    after: Sequence[str]
    work: changes.Work
    build: _Build
    made: Callable[[], Iterable[Path]]
    put_off: Callable[[], bool] = bool


def _installs(sources: changes.Stamps) -> Iterator[_Part]:
    homes = [REPO / (i["folder"] or i["path"]) for i in RECIPE["installs"]]
    wheels = [c["name"] for c in RECIPE["packages"]["companions"] if not c["compiled"]]
    for install, home in zip(RECIPE["installs"], homes):
        folders = [home, REPO / install["path"], *(REPO / f for f in install["python_path"])]
        # With gcc the files that were read are on record. MSVC may have read any.
        starts = tuple(os.path.join(f, "") for f in ([REPO] if os.name == "nt" else folders))
        own = {name: stamp for name, stamp in sources.items() if f"{name}/".startswith(starts)}
        # It may share its files with an earlier build, or package what that gives.
        pairs = zip(RECIPE["installs"], homes)
        beside = [i["path"] for i, other in pairs if home in (other, *other.parents)]
        yield _Part(
            install["path"],
            [*install["after"], *beside, *wheels],
            changes.Work("build", [install, str(REPO), PLAN["toolchain"], PLAN["env"]], own),
            functools.partial(building.build, install, REPO),
            functools.partial(_libraries, install),
        )


def _libraries(install: Dict[str, Any]) -> List[Path]:
    found = building.libraries(install).values()
    names = {library.name for library in found}  # copies may lie beside the repo's packages
    return [*found, *(path for path in leftovers.removable(STATE) if path.name in names)]


def _jit_calls(sources: changes.Stamps) -> Iterator[_Part]:
    for call in jit.jit_calls():
        own = changes.stamps(REPO / source for source in call.get("sources", ()))
        folder = jit.jit_folder(call)
        work = changes.Work(
            "build", [call, str(folder), PLAN["env"]], sources if os.name == "nt" else own
        )
        build = _with_toolkit(functools.partial(jit.compile_one, call))
        yield _Part(
            call["name"], [call["name"]], work, build, functools.partial(folder.glob, "*.so")
        )


def _jit_files() -> Iterator[_Part]:
    names = [call["name"] for call in jit.jit_calls()]  # it may import their files
    for job in jit.jit_files():
        own = changes.stamps([REPO / job["file"]])
        work = changes.Work("build", [job, str(REPO), PLAN["env"]], own)
        put_off = functools.partial(jit.is_put_off, job)
        if put_off():  # what stopped it may be there by now
            work.begin()
        build = _with_toolkit(functools.partial(jit.run_file, job))
        made = functools.partial(jit.libraries_of_file, job)
        yield _Part(job["file"], names, work, build, made, put_off)


def _with_toolkit(build: _Build) -> _Build:
    """A JIT build's command must stay the one that the paper's own script will run."""
    home = os.environ.get("CUDA_HOME", "")
    return lambda output, env: build(output, dict(env, CUDA_HOME=home) if home else env)


class Builds:
    """`only` names the parts to build, as the plan's `builds` and `packages` do; none means all."""

    def __init__(self, only: Sequence[str] = ()) -> None:
        sources = changes.sources()
        kinds = {build["kind"] for build in PLAN["builds"] if build["path"] in only}
        parts = [part for part in _installs(sources) if not only or part.name in only]
        if not only or kinds & {"jit", "inline"}:
            parts += (*_jit_calls(sources), *_jit_files())
        stale = {part.name for part in parts if not part.work.is_done()}
        for part in parts:  # what links to a library follows it
            stale.update([part.name] * bool(stale.intersection(part.after)))
        self._parts = [part for part in parts if part.name in stale]
        self._companions = [Job(*u) for u in companions.units() if not only or u.name in only]
        self._built: List[_Part] = []

    def __len__(self) -> int:
        return len(self._parts) + len(self._companions)

    def _run(self, part: _Part, output: Output) -> bool:
        part.work.begin()
        worked = part.build(output, {"ENVSOLVE_READ": str(part.work.read)})
        self._built += [part] * worked
        return worked

    def run(self) -> None:
        own = [
            Job(p.name, p.after, functools.partial(self._run, p), p.put_off) for p in self._parts
        ]
        failed = []
        with contextlib.ExitStack() as stack:
            if own:  # a build may link what an earlier one put in place of a user's file
                stack.enter_context(building.GUARD.over(REPO))
            if len(self):
                stack.enter_context(compilers.for_builds())
                failed = schedule.run_all([*self._companions, *own])
        companions.finish()
        for part in self._built:
            part.work.end(part.made())
        if failed:
            raise Failure(f"did not build: {' '.join(failed)}; see above.")
