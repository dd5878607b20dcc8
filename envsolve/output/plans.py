"""envsolve.json: finding it, encoding it, and carrying over the sources that `install` has read."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envsolve.model.errors import InputError
from envsolve.model.files import unlinked
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Source
from envsolve.model.stored import PLAN_FILE
from envsolve.output import privacy
from envsolve.output.record import is_written

FOLDER = ".envsolve"


def stored(plan: Plan, out: Path) -> Plan:
    """The plan as envsolve.json holds it: public, and with a relative way to the repo."""
    out, repo, plan = Path(os.path.realpath(out)), Path(plan.repo), privacy.public(plan)
    if repo.anchor != out.anchor:  # another drive
        return plan
    if privacy.needs_link(repo, out):
        return replace(plan, repo=privacy.REPO_LINK)
    return replace(plan, repo=Path(os.path.relpath(repo, out)).as_posix())


def encoded(stored_plan: Plan) -> bytes:
    fields = msgspec.to_builtins(stored_plan, order="deterministic")
    return json.dumps(fields, indent=2).encode() + b"\n"


def named(folder: Path, name: str | None) -> Path:
    """Where `--env NAME` keeps its plan and environment."""
    if name is None:
        return folder
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII):
        raise InputError(f"--env {name!r} is not a name", "Use letters, digits, '.', '_' and '-'.")
    return unlinked(folder, f"envs/{name}")


def find_plan(place: Path, name: str | None = None) -> Path | None:
    """`place`'s .envsolve or `place` itself, whichever holds a plan."""
    inner, itself = named(place / FOLDER, name), named(place, name)
    if os.path.isfile(inner / PLAN_FILE):
        return inner
    return itself if is_written(itself) else None


def nearest(place: Path) -> Path:
    """The folder, from `place` upwards, that has a plan. A git checkout's top ends the search."""
    place = Path(os.path.realpath(place))
    for folder in (place, *place.parents):
        if os.path.isdir(folder / FOLDER) or is_written(folder):
            return folder
        if os.path.isdir(folder / ".git"):
            break
    return place


def plan_folder(place: Path, name: str | None = None) -> Path:
    folder = find_plan(place, name)
    if folder is None and name is None and os.path.isfile(place / PLAN_FILE):
        return place
    if folder := folder or (os.path.isdir(place) and find_plan(nearest(place), name)) or None:
        return folder
    which, flag = (f" for --env {name}", f" --env {name}") if name else ("", "")
    raise InputError(
        f"there is no {PLAN_FILE}{which} in {place}", f"Run `envsolve resolve{flag}` first."
    )


def with_sources(plan: Plan, sources: Mapping[str, Source | None]) -> Plan:
    packages = plan.recipe.packages
    companions = tuple(
        replace(c, source=sources.get(c.requirement) or c.source) for c in packages.companions
    )
    return replace(
        plan, recipe=replace(plan.recipe, packages=replace(packages, companions=companions))
    )


def kept(plan: Plan, old: Plan) -> Plan:
    """Carry over the sources that `install` read, for each companion that is planned as before."""
    if plan.sources_read or replace(plan.toolchain, driver="") != replace(old.toolchain, driver=""):
        return plan
    planned = {replace(c, source=None) for c in plan.recipe.packages.companions if not c.source}
    same = [c for c in old.recipe.packages.companions if replace(c, source=None) in planned]
    plan = with_sources(plan, {c.requirement: c.source for c in same})
    unchanged = plan.recipe.packages == old.recipe.packages
    unchanged &= plan.request.readings == old.request.readings
    return replace(plan, sources_read=old.sources_read and unchanged)


def patch_files(plan: Plan) -> dict[str, bytes]:
    """Return the dependencies' patches, by their path in the written folder."""
    return {
        f"companions/{companion.name}/{name}": diff.encode("latin-1")
        for companion in plan.recipe.packages.companions
        for name, diff in (companion.source.patches if companion.source else ())
    }
