"""envsolve.json: finding it, reading it, and telling whether two say the same."""

import json
import os
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envsolve.model.errors import InputError
from envsolve.model.files import unlinked
from envsolve.model.plan import Plan
from envsolve.model.stored import PLAN_FILE, read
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


def read_plan(out: str | os.PathLike[str]) -> Plan:
    """The plan in `out`, or in `out`/.envsolve, with this machine's logins and paths."""
    return read(plan_folder(Path(out)))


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
