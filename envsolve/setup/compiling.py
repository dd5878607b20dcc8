"""Everything that a plan builds and that has changed, as jobs."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envsolve.model import events, migrations
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import Failure, StageError
from envsolve.model.plan.builds import Install
from envsolve.model.programs import Output
from envsolve.model.values import digest
from envsolve.probe import products, staleness
from envsolve.setup import building, built, jit, schedule, traced
from envsolve.setup.artefacts import Artefacts, Entry
from envsolve.setup.companions import Companions
from envsolve.setup.context import Setup
from envsolve.setup.guard import Guard
from envsolve.setup.inputs import Inputs
from envsolve.setup.schedule import Job

_BUILT_AGAINST = ("torch", "numpy", "cython", "pybind11")
_SEARCHED = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_ROUNDS = 3  # a build is run again at once if its sources were edited while it ran


class _Buildable(NamedTuple):
    name: str
    key: str  # its name in the record of artefacts
    what: object  # all that the plan says of it
    after: Sequence[str]
    build: Callable[[Path, Output], bool]  # it is given the file for its notes
    made: Callable[[], Iterable[Path]]  # outside the repo, or not known to be a build's
    folders: Sequence[Path]  # where it runs and has its sources
    files: Sequence[Path] = ()  # what it is known to read
    copies: bool = False  # it installs a copy of Python packages
    incremental: bool = False
    put_off: Callable[[], bool] = bool


def _installs(setup: Setup) -> Iterator[_Buildable]:
    repo, installs = setup.repo, setup.recipe.installs
    wheels = [c.name for c in setup.recipe.packages.companions if not c.compiled]
    for install in installs:
        home = repo / install.home
        # It may share its files with an earlier build, or package what that gives.
        beside = [other.path for other in installs if (repo / other.home).is_relative_to(home)]
        yield _Buildable(
            install.path,
            install.name,
            [install, setup.plan.toolchain],
            [*install.after, *beside, *wheels],
            functools.partial(building.build, setup, install, repo),
            functools.partial(_made, setup, install),
            [home, repo / install.path, *(repo / folder for folder in install.python_path)],
            [repo / file for file in install.inputs],
            copies=install.is_copied,
            incremental=install.is_incremental,
        )


def _made(setup: Setup, install: Install) -> list[Path]:
    """Return its files. Another repo in the environment may install a package of the same name."""
    libraries = built.libraries(setup, install, setup.repo).values()
    return [*libraries, *built.origins(setup, install, setup.repo), built.link_of(setup, install)]


def _jit_builds(setup: Setup) -> Iterator[_Buildable]:
    calls = jit.calls(setup)
    for call in calls:
        name = call.name
        sources = [setup.repo / source for source in call.sources]
        what = [call.keywords, str(call.folder)]
        yield _Buildable(name, name, what, [name], call.build, call.libraries, (), sources)
    for script in jit.scripts(setup):
        yield _Buildable(
            script.file,
            script.file,
            script.job,
            [call.name for call in calls],  # it may import their files
            script.build,
            script.libraries,
            [(setup.repo / script.file).parent],
            [setup.repo / script.file],
            put_off=script.is_put_off,
        )


def _likely_read(setup: Setup, part: _Buildable) -> list[Path]:
    """Return what a build may have read, besides what was noted: much, if it ran untraced."""
    if traced.is_available(setup):
        return list(part.files)
    folders = {setup.repo} if setup.windows else set(part.folders)  # MSVC notes nothing
    near = [path for path in products.files(setup.repo) if folders.intersection(path.parents)]
    near = [path for path in near if not products.may_be_product(path, setup.repo)]
    found = [p for p in near if products.is_native(p) or (part.copies and p.suffix == ".py")]
    texts = (path.read_bytes() for path in found if path.is_file() and path.suffix != ".py")
    named = {os.fsdecode(word) for text in texts for word in re.findall(rb"[\w.+-]+", text)}
    return [*part.files, *found, *(path for path in near if path.name in named)]


def _parts(setup: Setup) -> list[_Buildable]:
    return [*_installs(setup), *_jit_builds(setup)]


def _inputs(setup: Setup, part: _Buildable) -> Inputs:
    name = digest(part.what, str(setup.repo), setup.plan.env)
    file = staleness.records_of(setup.state, setup.folder) / f"{name}.json"
    versions = map(setup.installed().get, _BUILT_AGAINST)
    paths = map(setup.variables.get, _SEARCHED)
    return Inputs(file, part.name, setup.repo, digest([*versions, *paths]), setup.variables)


def retire_records(setup: Setup) -> None:
    """Drop an earlier plan's records. A part that is now to be built otherwise stays stale."""
    planned = [_inputs(setup, part) for part in _parts(setup)]
    kept = {*(each.file for each in planned), *(one.inputs_file for one in Companions(setup).all)}
    for file in set(staleness.records_of(setup.state, setup.folder).glob("*.json")) - kept:
        name = staleness.read(file)["name"]
        for inputs in planned:
            if inputs.record["name"] == name and not inputs.file.exists():
                inputs.begin()
        file.unlink()


class StaleBuilds:
    """`only` names the parts to build, as the plan's `builds` and `packages` do; none means all."""

    def __init__(self, setup: Setup, only: Sequence[str] = (), *, adding: bool = False) -> None:
        self._setup, self._adding = setup, adding
        self._builder = built.builder(setup, setup.recipe.installs, setup.repo)
        retire_records(setup)
        for file in migrations.build_records(setup.state):
            file.unlink()
        parts = _parts(setup)
        self._keys = {part.key for part in parts}
        kinds = {build.kind for build in setup.plan.builds if build.path in only}
        names = set(only)
        if kinds & {"jit", "inline"}:
            names.update(part.name for part in parts[len(setup.recipe.installs) :])
        self._all = [part for part in parts if not only or part.name in names]
        self._stale = self._find_stale()
        self._companions = [j for j in Companions(setup).jobs() if not only or j.name in only]

    def __len__(self) -> int:
        return len(self._stale) + len(self._companions)

    def _why_stale(self, part: _Buildable, inputs: Inputs) -> str:
        """Return why it is built again. `add` must not lose a variable that `install` was given."""
        why, given = inputs.why_stale(exact=not self._adding), self._setup.variables
        lost = [n for n, was in inputs.record["variables"].items() if was and n not in given]
        if why and self._adding and lost:
            raise EnvsolveError(
                f"{part.name} has to be built again, as {why}, and was built with {lost[0]} set. "
                "Set that again for this command, or run `envsolve install` first."
            )
        if not why and part.put_off():
            return "what stopped it may be there by now"
        if not why and inputs.record.get("made") != sorted(map(str, part.made())):
            return "what it made is not all on record"
        return why

    def _find_stale(self) -> list[_Buildable]:
        stale: list[_Buildable] = []
        for part in self._all:
            inputs = _inputs(self._setup, part)
            why = self._why_stale(part, inputs)
            if why and inputs.file.exists():
                events.step(f"{part.name} is built again, as {why}")
            if why or any(other.name in part.after for other in stale):  # it may link to that
                stale.append(part)
        return stale

    def run(self) -> None:
        failed = self._run_once()
        for _ in range(_ROUNDS - 1):
            edited = (_inputs(self._setup, p).why_stale(exact=False) for p in self._stale)
            if failed or not any(edited):
                break
            self._stale, self._companions = self._find_stale(), []
            failed = self._run_once()
        if failed:
            parts = (
                Failure(stage="build", kind="unbuilt", name=n, detail=f"{n} did not build")
                for n in failed
            )
            raise StageError(f"did not build: {' '.join(failed)}; see above.", tuple(parts))

    def _run_once(self) -> list[str]:
        guard = Guard(self._setup.repo, self._builder)
        done: list[tuple[_Buildable, Inputs]] = []

        def run(part: _Buildable, inputs: Inputs, output: Output) -> bool:
            inputs.begin()
            worked = part.build(inputs.notes, output)
            if worked:
                inputs.collect(
                    _likely_read(self._setup, part), copies=part.copies, folders=part.folders
                )
                done.append((part, inputs))
            return worked

        own, failed, anew = [], [], set()
        for part in self._stale:
            inputs = _inputs(self._setup, part)
            # A Makefile may not know its headers. CMake does, and few of its compiles are cached.
            if not (part.incremental and inputs.is_told_by_dates()):
                anew.add(part.key)
                inputs.forget()
            inputs.begin()  # its products are about to go
            own.append(
                Job(part.name, part.after, functools.partial(run, part, inputs), part.put_off)
            )
        with contextlib.ExitStack() as stack:
            if own:
                unseen = not traced.is_available(self._setup)
                to_go = functools.partial(self._is_to_go, anew)
                stack.enter_context(guard.held(unseen=unseen, anew=to_go))
            if len(self):
                traced.prepare(self._setup)
                failed = schedule.run_all(self._setup, [*self._companions, *own])
        Companions(self._setup).finish()
        for part, inputs in done:
            made = sorted(part.made(), key=str)
            inputs.record["made"] = list(map(str, made))
            inputs.end(guard.changed, [*made, *self._left_by(part)])
        return failed

    def _is_to_go(self, anew: set[str], entry: Entry) -> bool:
        """Tell whether a product is of a build in `anew`, or of one that the plan has dropped."""
        dropped = entry["plan"] == self._builder.plan and entry["build"] not in self._keys
        return dropped or entry["build"] in anew

    def _left_by(self, part: _Buildable) -> list[Path]:
        """Return its files in the repo that a program or another build may need."""
        linked = part.key in self._builder.linked
        made = Artefacts(self._setup.repo).made
        files = [path for path in made if made[path]["build"] == part.key and "sum" in made[path]]
        files = [path for path in files if linked or not products.is_object(path)]
        files = [path for path in files if not products.is_scratch(path, self._setup.repo)]
        loaded = set(map(str, part.made()))
        return [
            *files,
            *(Path(old) for old, (_, new) in built.rebuilt(self._setup).items() if new in loaded),
        ]
