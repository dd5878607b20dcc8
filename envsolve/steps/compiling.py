"""Everything that a plan builds and that has changed, as jobs. Written by envsolve."""

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Sequence, Set, Tuple

from . import building, built, companions, compilers, jit, products, schedule, staleness, traced
from .context import OUT, PLAN, RECIPE, REPO, STATE
from .guard import Guard
from .inputs import Inputs
from .leftovers import Entry, Leftovers, plan_name
from .packages import installed
from .schedule import Job, Output
from .tools import Failure, fingerprint, say

_Build = Callable[[Path, Output, Dict[str, str]], bool]
_BUILT_AGAINST = ("torch", "numpy", "cython", "pybind11")
_SEARCHED = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_ROUNDS = 3  # a build is run again at once if its sources were edited while it ran


class _Part(NamedTuple):
    name: str
    key: str  # its name in the record of leftovers
    what: object  # all that the plan says of it
    after: Sequence[str]
    build: _Build
    made: Callable[[], Iterable[Path]]  # outside the repo, or not known to be a build's
    folders: Sequence[Path]  # where it runs and has its sources
    files: Sequence[Path] = ()  # what it is known to read
    copies: bool = False  # it installs a copy of Python packages
    incremental: bool = False
    put_off: Callable[[], bool] = bool


def _installs() -> Iterator[_Part]:
    homes = [REPO / (i["folder"] or i["path"]) for i in RECIPE["installs"]]
    wheels = [c["name"] for c in RECIPE["packages"]["companions"] if not c["compiled"]]
    for install, home in zip(RECIPE["installs"], homes):
        # It may share its files with an earlier build, or package what that gives.
        pairs = zip(RECIPE["installs"], homes)
        beside = [i["path"] for i, other in pairs if home in (other, *other.parents)]
        in_place = install["editable"] or install["inplace"]
        yield _Part(
            install["path"],
            built.name_of(install),
            [install, PLAN["toolchain"]],
            [*install["after"], *beside, *wheels],
            functools.partial(building.build, install, REPO),
            functools.partial(_made, install),
            [home, REPO / install["path"], *(REPO / f for f in install["python_path"])],
            [REPO / install["file"]] if install["file"].endswith(".sh") else [],
            copies=install["kind"] in ("pip", "setup") and not in_place,
            incremental=install["kind"] == "cmake",
        )


def _made(install: Dict[str, Any]) -> List[Path]:
    """Another repo that shares the environment may install a package of the same name."""
    return [*built.libraries(install).values(), *built.origins(install), built.link_of(install)]


def _jit_calls() -> Iterator[_Part]:
    for call in jit.jit_calls():
        name, build = call["name"], _with_toolkit(functools.partial(jit.compile_one, call))
        sources = [REPO / source for source in call.get("sources", ())]
        made = functools.partial(jit.libraries, call)
        yield _Part(name, name, [call, str(jit.jit_folder(call))], [name], build, made, (), sources)


def _jit_files() -> Iterator[_Part]:
    names = [call["name"] for call in jit.jit_calls()]  # it may import their files
    for job in jit.jit_files():
        yield _Part(
            job["file"],
            job["file"],
            job,
            names,
            _with_toolkit(functools.partial(jit.run_file, job)),
            functools.partial(jit.libraries_of_file, job),
            [(REPO / job["file"]).parent],
            [REPO / job["file"]],
            put_off=functools.partial(jit.is_put_off, job),
        )


def _with_toolkit(build: _Build) -> _Build:
    """A JIT build's command must stay the one that the paper's own script will run."""
    home = {"CUDA_HOME": os.environ["CUDA_HOME"]} if os.environ.get("CUDA_HOME") else {}
    return lambda notes, output, env: build(notes, output, {**env, **home})


def _likely_read(part: _Part) -> List[Path]:
    """What an untraced build may have read, besides what its Python and its compilers noted."""
    if traced.is_available():
        return list(part.files)
    folders = {REPO} if os.name == "nt" else set(part.folders)  # MSVC notes nothing
    near = [path for path in products.files(REPO) if folders.intersection(path.parents)]
    near = [path for path in near if not products.may_be_product(path, REPO)]
    found = [p for p in near if products.is_native(p) or (part.copies and p.suffix == ".py")]
    texts = (path.read_bytes() for path in found if path.is_file() and path.suffix != ".py")
    named = {os.fsdecode(word) for text in texts for word in re.findall(rb"[\w.+-]+", text)}
    return [*part.files, *found, *(path for path in near if path.name in named)]


def _parts() -> List[_Part]:
    return [*_installs(), *_jit_calls(), *_jit_files()]


def _inputs(part: _Part) -> Inputs:
    file = (
        staleness.records_of(STATE, OUT) / f"{fingerprint(part.what, str(REPO), PLAN['env'])}.json"
    )
    versions, paths = map(installed().get, _BUILT_AGAINST), map(os.environ.get, _SEARCHED)
    return Inputs(file, part.name, REPO, fingerprint([*versions, *paths]))


def retire_records() -> None:
    """Drop those of an earlier plan. A part that is now to be built otherwise stays stale."""
    planned = [_inputs(part) for part in _parts()]
    kept = {*(each.file for each in planned), *map(companions.inputs_file, companions.planned())}
    for file in set(staleness.records_of(STATE, OUT).glob("*.json")) - kept:
        name = staleness.read(file)["name"]
        for inputs in planned:
            if inputs.record["name"] == name and not inputs.file.exists():
                inputs.begin()
        file.unlink()


class Builds:
    """`only` names the parts to build, as the plan's `builds` and `packages` do; none means all."""

    def __init__(self, only: Sequence[str] = ()) -> None:
        retire_records()
        for file in STATE.glob("work/build-*"):  # an earlier release's
            file.unlink()
        parts = _parts()
        self._keys = {part.key for part in parts}
        kinds = {build["kind"] for build in PLAN["builds"] if build["path"] in only}
        names = set(only)
        if kinds & {"jit", "inline"}:
            names.update(part.name for part in parts[len(RECIPE["installs"]) :])
        self._all = [part for part in parts if not only or part.name in names]
        self._stale = self._find_stale()
        self._companions = [Job(*u) for u in companions.units() if not only or u.name in only]

    def __len__(self) -> int:
        return len(self._stale) + len(self._companions)

    def _why_stale(self, part: _Part, inputs: Inputs) -> str:
        """`envsolve add` is no reason to forget a variable that was given to `install`."""
        adding = "ENVSOLVE_ADDING" in os.environ
        why = inputs.why_stale(exact=not adding)
        lost = [n for n, was in inputs.record["variables"].items() if was and n not in os.environ]
        if why and adding and lost:
            raise Failure(
                f"{part.name} has to be built again, as {why}, and was built with {lost[0]} set. "
                "Set that again for this command, or run `envsolve install` first."
            )
        if not why and part.put_off():
            return "what stopped it may be there by now"
        if not why and inputs.record.get("made") != sorted(map(str, part.made())):
            return "what it made is not all on record"
        return why

    def _find_stale(self) -> List[_Part]:
        stale: List[_Part] = []
        for part in self._all:
            inputs = _inputs(part)
            why = self._why_stale(part, inputs)
            if why and inputs.file.exists():
                say(f"==> {part.name} is built again, as {why}")
            if why or any(other.name in part.after for other in stale):  # it may link to that
                stale.append(part)
        return stale

    def run(self) -> None:
        failed = self._run_once()
        for _ in range(_ROUNDS - 1):
            edited = (_inputs(p).why_stale(exact=False) for p in self._stale)
            if failed or not any(edited):
                break
            self._stale, self._companions = self._find_stale(), []
            failed = self._run_once()
        if failed:
            raise Failure(f"did not build: {' '.join(failed)}; see above.")

    def _run_once(self) -> List[str]:
        guard = Guard(REPO, building.builder(RECIPE["installs"], REPO))
        done: List[Tuple[_Part, Inputs]] = []

        def run(part: _Part, inputs: Inputs, output: Output) -> bool:
            inputs.begin()
            worked = part.build(inputs.notes, output, {})
            if worked:
                inputs.collect(_likely_read(part), copies=part.copies, folders=part.folders)
                done.append((part, inputs))
            return worked

        own, failed, anew = [], [], set()
        for part in self._stale:
            inputs = _inputs(part)
            # A Makefile may not know its headers. CMake does, and its nvcc is not cached.
            if not (part.incremental and inputs.is_told_by_dates()):
                anew.add(part.key)
                inputs.forget()
            inputs.begin()  # its products are about to go
            own.append(
                Job(part.name, part.after, functools.partial(run, part, inputs), part.put_off)
            )
        with contextlib.ExitStack() as stack:
            if own:
                unseen = not traced.is_available()
                to_go = functools.partial(self._is_to_go, anew)
                stack.enter_context(guard.held(unseen=unseen, anew=to_go))
            if len(self):
                traced.prepare()
                stack.enter_context(compilers.for_builds())
                failed = schedule.run_all([*self._companions, *own])
        companions.finish()
        for part, inputs in done:
            made = sorted(part.made(), key=str)
            inputs.record["made"] = list(map(str, made))
            inputs.end(guard.changed, [*made, *self._left_by(part)])
        return failed

    def _is_to_go(self, anew: Set[str], entry: Entry) -> bool:
        """The products of the builds in `anew`, and of those that the plan no longer has."""
        dropped = entry["plan"] == plan_name(OUT, REPO) and entry["build"] not in self._keys
        return dropped or entry["build"] in anew

    def _left_by(self, part: _Part) -> List[Path]:
        """Its files in the repo that a program or another build may need."""
        linked = part.key in building.builder(RECIPE["installs"], REPO).linked
        made = Leftovers(REPO).made
        files = [path for path in made if made[path]["build"] == part.key and "sum" in made[path]]
        files = [path for path in files if linked or not products.is_object(path)]
        files = [path for path in files if not products.is_scratch(path, REPO)]
        loaded = set(map(str, part.made()))
        return [*files, *(Path(old) for old, (_, new) in built.rebuilt().items() if new in loaded)]
