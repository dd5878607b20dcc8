"""The stack that the authors had, made for the CPU inside the environment's own state."""

import datetime
import json
import os
import shutil
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.locking import own_conda
from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import write_atomic
from envsolve.model.plan import Authors, Compat, Plan
from envsolve.model.project import Needs
from envsolve.model.requirements import FAMILY, name_of
from envsolve.model.values import digest
from envsolve.model.versions import overlap, sort_key
from envsolve.setup import probing, uv
from envsolve.setup.context import Setup
from envsolve.setup.makers import Conda
from envsolve.solver.compat import restored_json

_OLDEST_TORCH, _OLDEST_PYTHON = "1.0", "3.7"  # for which both uv and the wheels serve
_OLDEST_TORCHVISION = "==0.2.1"  # it is yanked, so only an exact pin gets it
_OLDEST_SETUPTOOLS = datetime.date(2021, 10, 1)  # uv builds with it too
_PYTHON_LAG = datetime.timedelta(days=400)  # until its wheels are all there


def _torch_and_day(plan: Plan, kb: Knowledge) -> tuple[str, datetime.date]:
    """The stated minor release, else that of the repo's date; and the last day of its time."""
    authors = plan.recipe.compat.authors or Authors()
    day = authors.date or plan.repo_date or datetime.date.today()
    dates = kb.release_dates["torch"].dates
    minors = sorted((v for v in dates if sort_key(v) >= sort_key(_OLDEST_TORCH)), key=sort_key)
    spec = next((spec for name, spec in authors.stated if name == "torch"), "")
    fitting = [v for v in minors if overlap(spec, f"=={v}.*")] or minors
    version = ([v for v in fitting if dates[v] <= day] or fitting[:1])[-1]
    later = [dates[v] for v in minors[minors.index(version) + 1 :]]
    first = dates[version] + datetime.timedelta(days=45)  # torchvision followed late
    return version, max(first, min([day, *later[:1]]))


def _python(day: datetime.date, plan: Plan, kb: Knowledge) -> str:
    """The plan's is the newest for which the authors' pins are known to have wheels."""
    known = [entry.version for entry in kb.pythons.values() if entry.date + _PYTHON_LAG <= day]
    return min(plan.python, max([_OLDEST_PYTHON, *known], key=sort_key), key=sort_key)


def _requests(setup: Setup, needs: Needs, torch: str, kb: Knowledge) -> Iterator[list[str]]:
    """What is installed here: at the authors' versions, and failing that at any of their day."""
    installed = setup.installed()
    names = {*map(name_of, setup.recipe.packages.requirements), *FAMILY, "numpy"} & installed.keys()
    names.discard("torch")
    stated = {one.name: one.spec for one in needs.requirements if one.name not in FAMILY}
    if "torchvision" in names and torch == _OLDEST_TORCH:
        stated["torchvision"] = _OLDEST_TORCHVISION
    as_stated = [f"torch=={torch}.*", *(name + stated.get(name, "") for name in sorted(names))]
    # A package with known limits is as it is here, unless its numbers are in question.
    limited = {limit.package for limit in kb.limits if not limit.firm} & installed.keys()
    limited -= {behaviour.package for behaviour in kb.behaviours} | {"setuptools"}
    held = [f"{name}=={installed[name]}" for name in sorted(limited - set(FAMILY))]
    undated = [f"--exclude-newer-package={name_of(line)}=2100-01-01" for line in held]
    yield [*(line for line in as_stated if name_of(line) not in limited), *held, *undated]
    yield as_stated
    yield [f"torch=={torch}.*", *sorted(names)]


def make(setup: Setup, needs: Needs) -> tuple[Setup, str]:
    """Return it as it is entered, and its name."""
    plan, kb = setup.plan, Knowledge()
    if not {"pypi", "conda-forge"} <= set(plan.sources):
        raise EnvsolveError("the authors' stack comes from pypi and conda-forge; see --sources")
    torch, day = _torch_and_day(plan, kb)
    python, prefix = _python(day, plan, kb), setup.state / "authors"
    recipe = replace(plan.recipe, manager="conda", channels=("conda-forge",), cuda_virtual="")
    theirs = replace(plan, recipe=replace(recipe, conda=(f"python={python}", "pip")), toolkit=None)
    path = f"{prefix / 'bin'}{os.pathsep}{setup.variables['PATH']}"
    made = Setup(theirs, setup.folder, prefix, setup.variables | {"PATH": path})
    mark, key = made.state / "made", digest(python, torch, str(day), plan.digest).encode()
    if not (mark.exists() and mark.read_bytes() == key):
        events.step(f"Making the authors' stack: Python {python} and torch {torch}, as of {day}")
        shutil.rmtree(prefix, ignore_errors=True)
        Conda(theirs, prefix, own_conda.COMMAND).run("create", prefix)
        _install(setup, made, needs, torch, day, kb)
        write_atomic(mark, key)
    # A repo may outlive a name that it uses. Names alone are put back, and no behaviour.
    rows = [row for row in json.loads(restored_json(Compat(), kb)) if len(row) == 6]
    probing.install_restored(made.sites[0], [row for row in rows if row[1] != "call"], [], b"")
    probing.install(made)
    probing.install_inside(made)
    return made, f"torch {made.installed()['torch']} on Python {python}"


def _install(
    setup: Setup, made: Setup, needs: Needs, torch: str, day: datetime.date, kb: Knowledge
) -> None:
    """A package that did not exist then is left out. The trial shows whether it is missed."""
    # setuptools is that of torch's release, since later ones have broken torch's use of it.
    tools_day = max(kb.release_dates["torch"].dates[torch], _OLDEST_SETUPTOOLS)
    options = [f"--exclude-newer={day}", f"--exclude-newer-package=setuptools={tools_day}"]
    options += ["--reinstall-package=setuptools", "setuptools"]  # conda's lacks pkg_resources
    compiled = {name for name, _ in kb.wheels}.intersection(setup.installed())
    options += [f"--only-binary={name}" for name in sorted(compiled)]
    requests = list(_requests(setup, needs, torch, kb))
    if any(uv.install_in(setup, made.python, [*options, *lines]) for lines in requests):
        return
    pin, *others = requests[-1]
    if not uv.install_in(setup, made.python, [*options, pin]):
        raise EnvsolveError(f"{pin} of {day} cannot be installed here", "Pass --verbose.")
    for name in others:
        if not uv.install_in(setup, made.python, [*options, pin, name]):
            uv.install_in(setup, made.python, [pin, name])
