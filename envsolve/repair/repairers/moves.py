"""Repairers that move an installed package to another release."""

import datetime
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from envsolve.index.listings import Release
from envsolve.index.releases import last_by
from envsolve.model.failures import Failure
from envsolve.model.request import Repair
from envsolve.model.versions import both, series
from envsolve.repair.repairers.case import Case, user_of
from envsolve.repair.repairers.code import Code, Need
from envsolve.repair.repairers.nearest import authors_date, nearest_release
from envsolve.repair.repairers.uses import Uses
from envsolve.setup import asked

_FAR_OLDER = datetime.timedelta(days=730)
_LAG = datetime.timedelta(days=30)  # by then, a package has caught up with a release
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_KEYWORD = re.compile(r"TypeError: .* got an unexpected keyword argument '(\w+)'")
_IN_CODE = re.compile(r"(Attribute|Key|Name|Runtime|Syntax|Type|Value)Error:")


def step_back(failure: Failure, case: Case) -> Iterator[Repair]:
    """Where a package that the user added fails, take it as of the time of what it fails with."""
    name = failure.entry.removeprefix(asked.LABEL)
    if failure.fatal and name != failure.entry and case.is_movable(name):
        dates = (_released(other, case) for other in (failure.owner, "torch") if other != name)
        date = next(filter(None, dates), None) or authors_date(case.plan)
        releases = case.allowed(name, f"<{case.version(name)}")
        for found in filter(None, (last_by(releases, date and date + _LAG), *releases[:1])):
            why = f"{name} {case.version(name)} fails with {failure.detail}"
            yield _moved(name, found, f"{why}, and {found.version} is of the others' time", case)
            return


def find_name(failure: Failure, case: Case) -> Iterator[Repair]:
    """For a missing name or submodule, move the package that lacks it or the one that wants it."""
    if failure.kind in ("missing-module", "missing-name"):
        alike = [f for f in case.failures if f.owner == failure.owner and f.module and f.fatal]
        needs = [Need(one.module, one.name) for one in (failure, *alike)]
        if not failure.name:  # a module may outlive its names, as an empty shell
            needs += sorted(case.uses(failure.file).names_in(failure.module))
        yield from filter(None, _moves(failure, tuple(dict.fromkeys(needs)), case))


def find_keyword(failure: Failure, case: Case) -> Iterator[Repair]:
    """Do the same for a keyword argument that a function does not take."""
    keyword = failure.kind == "error" and _KEYWORD.search(failure.traceback or failure.detail)
    if keyword and (need := case.uses(failure.file).call_with(keyword[1], failure.line)):
        failure = replace(failure, owner=case.installed.provider(need.module))
        yield from filter(None, _moves(failure, (need,), case))


def _moves(failure: Failure, needs: tuple[Need, ...], case: Case) -> Iterator[Repair | None]:
    """Yield the least upsetting move first. `needs` are all that the owner lacks."""
    owner, importer = failure.owner, failure.importer
    move_owner = cache(partial(_move_owner, failure, case))
    move_importer = cache(partial(_move_importer, failure, case, needs[0]))
    yield move_owner(needs, both(case.pinned(owner), case.required(owner)))
    if failure.fatal:
        yield move_importer(both(case.pinned(importer), case.required(importer)))
        yield move_owner(needs[:1], case.pinned(owner))  # the resolver may move what is in the way
        # The repo's pins give way last. With --strict they are among the firm limits.
        yield move_importer(case.required(importer))
        yield move_owner(needs[:1], "")


def _move_owner(failure: Failure, case: Case, needs: Sequence[Need], spec: str) -> Repair | None:
    name = failure.owner
    if not case.is_movable(name):
        return None
    here = case.code(name)
    if here.has(needs[0], lazy=False):
        return None  # the files have it, so the release is not why it is missing
    # A release that has dropped a name may still list it, to word its error.
    lacking = {need: not here.has(need) for need in needs if not here.has(need, lazy=False)}

    def has_all(code: Code) -> bool:
        return all(code.has(need, lazy=lazy) for need, lazy in lacking.items())

    if not failure.fatal:  # a use that may never run counts only if it worked for the authors
        authors = last_by(case.releases.of(name), authors_date(case.plan))
        if not (authors and has_all(Code(case.releases.files(authors)))):
            return None
    if found := nearest_release(name, spec, has_all, case):
        why = f"{user_of(failure)} needs {needs[0]}, which {name} {case.version(name)} lacks"
        return _moved(name, found, f"{why} and {found.version} has", case)
    return None


def _move_importer(failure: Failure, case: Case, need: Need, spec: str) -> Repair | None:
    name, here = failure.importer, case.uses(failure.file)
    if name == failure.owner or not (case.is_movable(name) and here.depends_on(need, guarded=True)):
        return None
    guarded = not here.depends_on(need, guarded=False)
    spec = both(spec, _toward(name, failure.owner, case))
    has_use = partial(Uses.depends_on, need=need, guarded=guarded)
    if found := _release_without(has_use, name, failure.file, spec, case):
        why = f"{name} {case.version(name)} needs {need}, which is not there"
        return _moved(name, found, f"{why}, and {found.version} does without it", case)
    return None


def catch_up(failure: Failure, case: Case) -> Iterator[Repair]:
    """Where one package calls a far older one, move that to the time of the caller."""
    for caller, file, line in _frames_of_bug(failure, case):
        date = _released(caller, case)
        for name in map(case.installed.provider, case.uses(file).modules_at(line)):
            released = _released(name, case) if case.is_movable(name) else None
            if not (date and released and released < date - _FAR_OLDER):
                continue
            found, old = last_by(case.allowed(name, ""), date), case.version(name)
            if found and found.version > old:
                why = f"{caller} {case.version(caller)} calls {name} {old}, which is far older"
                yield _moved(name, found, f"{why}, and fails with {failure.detail}", case)


def pass_error(failure: Failure, case: Case) -> Iterator[Repair]:
    """For an error that names nothing, take a release without the statement that raised it."""
    movable = [frame for frame in _frames_of_bug(failure, case) if case.is_movable(frame[0])]
    for name, file, line in movable[:1]:
        if statement := case.uses(file).statement_at(line):
            has_it, spec = partial(Uses.has, statement=statement), _toward(name, "torch", case)
            if found := _release_without(has_it, name, file, spec, case):
                why = f"{case.path_in(name, file)}:{line} fails with {failure.detail}"
                yield _moved(name, found, f"{why}, and {found.version} rewrote it", case)


def take_wheel(failure: Failure, case: Case) -> Iterator[Repair]:
    """Replace an sdist that compiled for a Python that it never knew, and then fails to load."""
    companions = [companion.name for companion in case.plan.recipe.packages.companions]
    for name in dict.fromkeys(name for name, _, _ in _frames(failure, case)):
        about = case.distributions[name].info / "WHEEL"
        is_local = about.is_file() and b"-linux_" in about.read_bytes()  # PyPI takes no such tag
        if is_local and case.is_movable(name) and name not in companions:
            wheels = [r for r in case.allowed(name, f">{case.version(name)}") if r.is_wheel]
            for found in wheels[:1]:
                why = f"{name} {case.version(name)}, compiled here, fails with {failure.detail}"
                yield _moved(name, found, f"{why}, and {found.version} has a wheel", case)


def _frames(failure: Failure, case: Case) -> list[tuple[str, str, int]]:
    """Return the package, file and line of each frame in a package, the innermost first.

    A package that only called the repo's code, as flax calls a module's, is not among them.
    """
    finding = case.finding(failure) if failure.fatal and failure.traceback else None
    if not failure.fatal or (finding and finding.cause == "python-mismatch"):
        return []  # another Python is a limit on the toolchain
    frames = []
    for file, line in reversed(_FRAME.findall(failure.traceback)):
        if name := case.installed.owner(str(Path(file).resolve())):
            frames.append((name, file, int(line)))
        elif _is_of_repo(file, case):
            break
    return frames


def _is_of_repo(file: str, case: Case) -> bool:
    """The environment lies in the repo too, with Python's own modules."""
    repo = Path(case.plan.repo).resolve()
    path = (repo / file).resolve()
    is_pythons = any(re.fullmatch(r"python3\.\d+|Lib|site-packages", part) for part in path.parts)
    return path.is_relative_to(repo) and path.is_file() and not is_pythons


def _frames_of_bug(failure: Failure, case: Case) -> list[tuple[str, str, int]]:
    """Return the frames of an error that other code may not raise, unlike a missing file's."""
    is_bug = failure.kind == "error" and _IN_CODE.match(failure.detail)
    return _frames(failure, case) if is_bug else []


def _release_without(
    has_fault: Callable[[Uses], bool], name: str, file: str, spec: str, case: Case
) -> Release | None:
    path = case.path_in(name, file)
    top = Need(path.partition("/")[0].removesuffix(".py"))
    return nearest_release(
        name, spec, lambda code: code.has(top) and not has_fault(Uses(code.text(path))), case
    )


def _toward(name: str, other: str, case: Case) -> str:
    """Return the spec of a package's releases that lie toward the other's date."""
    own, its = _released(name, case), _released(other, case) or _released("torch", case)
    if not (own and its):
        return ""
    return f"<{case.version(name)}" if own > its else f">{case.version(name)}"


def _released(name: str, case: Case) -> datetime.date | None:
    releases = case.releases.of(name) if case.is_from_index(name) else []
    return next((r.date for r in releases if r.version.public == str(case.version(name))), None)


def _moved(name: str, release: Release, why: str, case: Case) -> Repair:
    if release.version < case.version(name):
        return Repair(f"{name}<={release.version}", why)
    return Repair(name + series(str(release.version)), why)
