"""The stack that the authors had, made for the CPU inside the environment's own state."""

import datetime
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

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
from envsolve.setup.trials import Stop
from envsolve.solver.compat import restored_json

_FIND = """import importlib.util, sys
spec = importlib.util.find_spec(sys.argv[1])
print([*(spec.submodule_search_locations or ()), spec.origin][0])"""


def _torch_and_day(plan: Plan, kb: Knowledge) -> tuple[str, datetime.date]:
    """The stated minor release, else that of the repo's date; and the last day of its time."""
    authors = plan.recipe.compat.authors or Authors()
    day = authors.date or plan.repo_date or datetime.date.today()
    dates = kb.release_dates["torch"].dates
    oldest = sort_key(kb.oldest["torch"].value)
    minors = sorted((v for v in dates if sort_key(v) >= oldest), key=sort_key)
    spec = next((spec for name, spec in authors.stated if name == "torch"), "")
    fitting = [v for v in minors if overlap(spec, f"=={v}.*")] or minors
    version = ([v for v in fitting if dates[v] <= day] or fitting[:1])[-1]
    later = [dates[v] for v in minors[minors.index(version) + 1 :]]
    first = dates[version] + datetime.timedelta(days=45)  # torchvision followed late
    return version, max(first, min([day, *later[:1]]))


def _python(day: datetime.date, plan: Plan, kb: Knowledge) -> str:
    """The plan's is the newest for which the authors' pins are known to have wheels."""
    lag = datetime.timedelta(days=int(kb.default("python-lag-days")))
    known = [entry.version for entry in kb.pythons.values() if entry.date + lag <= day]
    return min(plan.python, max([kb.oldest["python"].value, *known], key=sort_key), key=sort_key)


def _requests(setup: Setup, needs: Needs, torch: str, kb: Knowledge) -> dict[str, str]:
    """What is installed here, each with the authors' versions."""
    names = {*map(name_of, setup.recipe.packages.requirements), *FAMILY, "numpy"}
    stated = {one.name: one.spec for one in needs.requirements if one.name not in FAMILY}
    if torch == kb.oldest["torch"].value:
        stated["torchvision"] = f"=={kb.oldest['torchvision'].value}"
    wanted = (names & setup.installed().keys()) - {"torch"}
    return {name: stated.get(name, "") for name in sorted(wanted)}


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
    probing.install_restored(made.sites[0], names_only(kb), [], b"")
    probing.install(made)
    probing.install_inside(made)
    return made, f"torch {made.installed()['torch']} on Python {python}"


def names_only(kb: Knowledge) -> list[Any]:
    """The rows that put names back, as a repo may outlive one that it uses, and no behaviour."""
    rows = [row for row in json.loads(restored_json(Compat(), kb)) if len(row) == 6]
    for row in rows:
        if row[1] == "names":  # in any release: it is looked up only where it is lacking
            row[2] = [False, []]
    return [row for row in rows if row[1] != "call"]


def _install(
    setup: Setup, made: Setup, needs: Needs, torch: str, day: datetime.date, kb: Knowledge
) -> None:
    """A package that cannot be had is left out. The trial shows whether it is missed."""
    # setuptools is that of torch's release, since later ones have broken torch's use of it.
    oldest_tools = datetime.date.fromisoformat(kb.oldest["setuptools-day"].value)
    tools_day = max(kb.release_dates["torch"].dates[torch], oldest_tools)
    dated = [f"--exclude-newer={day}", f"--exclude-newer-package=setuptools={tools_day}"]
    compiled = {name for name, _ in kb.wheels}.intersection(setup.installed())
    always = [f"torch=={torch}.*", *(f"--only-binary={name}" for name in sorted(compiled))]
    tools = ["--reinstall-package=setuptools", "setuptools"]  # conda's lacks pkg_resources
    stated = _requests(setup, needs, torch, kb)

    def install(*words: str) -> bool:
        return uv.install_in(setup, made.python, [*always, *words])

    if install(*dated, *tools, *(name + spec for name, spec in stated.items())):
        return
    if not install(*dated, *tools):
        raise EnvsolveError(f"{always[0]} of {day} cannot be installed here", "Pass --verbose.")
    for name, spec in stated.items():
        ways = [(*dated, name + spec), (*dated, name), (name + spec,), (name,)]
        any(install(*way) for way in dict.fromkeys(ways))


def mend(setup: Setup, made: Setup, stop: Stop, renewed: set[str]) -> bool:
    """Change one package that stopped the script, and return whether there was one.

    One that is missing is borrowed from the environment. One of that day that no longer works, as
    its makers had set no limit or counted on a system's library, gets its last release.
    """
    top = stop.missing.partition(".")[0]
    if top and not made.in_sites(top, f"{top}.py"):
        found = Path(setup.capture(setup.python, "-c", _FIND, top).stdout.strip())
        if found.is_absolute() and found.exists():
            (made.site / found.name).symlink_to(found)
            return True
    before = made.installed()
    held = [f"{name}=={before[name]}" for name in (*FAMILY, "numpy") if name in before]
    for name in _owners(made, stop.files):
        if name not in {*renewed, *FAMILY, "numpy"}:
            renewed.add(name)
            events.step(f"Taking a later {name} for the authors' stack")
            uv.install_in(setup, made.python, [f"--upgrade-package={name}", name, *held])
            if made.installed() != before:
                return True
    return False


def _owners(made: Setup, files: Sequence[str]) -> Iterator[str]:
    """The distribution of each file."""
    records = {name: info / "RECORD" for name, info in made.metadata_folders().items()}
    texts = {name: file.read_text("utf-8") for name, file in records.items() if file.exists()}
    for file in files:
        line = f"\n{file.rpartition('-packages/')[2]},"
        yield from (name for name, text in texts.items() if line in f"\n{text}")
