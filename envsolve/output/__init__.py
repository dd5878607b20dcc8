"""Writing a plan as files that work without envsolve, and reading it back."""

import contextlib
import json
import os
from pathlib import Path, PurePosixPath
from typing import cast

import msgspec
from msgspec.structs import replace

from envsolve import compat
from envsolve.errors import InputError
from envsolve.files import decode, write_atomic
from envsolve.kb import Knowledge
from envsolve.output import linux, listings, pixi, windows
from envsolve.output.render import MARK
from envsolve.patching import make_patches
from envsolve.plan import Plan
from envsolve.request import Flags, Request

__all__ = [
    "PLAN_FILE",
    "contents",
    "emit",
    "find_plan",
    "plan_folder",
    "read_plan",
    "stale",
    "stored",
]

PLAN_FILE = "envsolve.json"
_IGNORED = f"# {MARK}\n/env\n/env.unfinished\n/.prefix\n/.pixi/\n/logs/\n/source/\n".encode()
# For other tools than setup. Where the user keeps a file of their own by such a name, it stays.
_EXTRAS = ("pixi.toml", "apptainer.def")


def stored(plan: Plan, out: Path) -> Plan:
    """The plan as envsolve.json holds it: the repo's path is relative, so both can move."""
    out = out.resolve()
    if Path(plan.repo).anchor != out.anchor:  # another drive
        return plan
    return replace(plan, repo=Path(os.path.relpath(plan.repo, out)).as_posix())


def _with_stored_digest(plan: Plan, out: Path) -> Plan:
    """While the packages stay the same, so does the digest that their locks were made for."""
    with contextlib.suppress(InputError):
        if (old := read_plan(out)).recipe.digest() == plan.recipe.digest():
            return replace(plan, digest=old.digest)
    return plan


def contents(plan: Plan, out: Path) -> dict[str, bytes]:
    """Every file of the plan, by its path inside `out`."""
    root, out, plan = Path(plan.repo), out.resolve(), _with_stored_digest(plan, out)
    files = {
        ".gitignore": _IGNORED,
        ".gitattributes": f"# {MARK}: git must leave these line endings alone.\n* -text\n".encode(),
        "environment.yml": listings.environment_yml(plan),
        "requirements.txt": listings.requirements_txt(plan),
        "pixi.toml": pixi.manifest(plan),
    }
    inside = PurePosixPath(out.relative_to(root).as_posix()) if out.is_relative_to(root) else None
    files |= (windows if plan.platform == "win-64" else linux).files(plan, inside)
    files["restored.json"] = compat.table(plan.recipe.compat, Knowledge())
    package = Path(__file__).parents[1]
    for step in sorted(package.glob("steps/**/*.py")):
        files[step.relative_to(package).as_posix()] = step.read_bytes()
    for patch in make_patches(root, plan.recipe.patched, plan.toolchain):
        files[f"patches/{patch.name}"] = patch.diff
    for name in _EXTRAS:
        if (out / name).is_file() and MARK not in decode((out / name).read_bytes()):
            files.pop(name, None)
    text = json.dumps(msgspec.to_builtins(stored(plan, out), order="deterministic"), indent=2)
    return {PLAN_FILE: text.encode() + b"\n"} | files


def _folder(plan: Plan, out: str | os.PathLike[str] | None) -> Path:
    return Path(plan.repo, ".envsolve") if out is None else Path(out)


def _leftovers(folder: Path, files: dict[str, bytes]) -> list[str]:
    """Patches of an earlier plan, which setup would otherwise apply."""
    patches = (f"patches/{path.name}" for path in folder.glob("patches/[0-9][0-9]*-*.patch"))
    return sorted(name for name in patches if name not in files)


def stale(plan: Plan, out: str | os.PathLike[str] | None = None) -> list[str]:
    """The files in `out` that are not what this plan gives, its locks among them."""
    folder = _folder(plan, out)
    files = contents(plan, folder)
    changed = [
        name
        for name, data in files.items()
        if not (folder / name).is_file() or (folder / name).read_bytes() != data
    ]
    locks = sorted([*folder.glob("*.lock"), *folder.glob("conda-lock.yml")])
    digest = _with_stored_digest(plan, folder).digest.encode()
    changed += [path.name for path in locks if digest not in path.read_bytes()]
    return changed + _leftovers(folder, files)


def emit(plan: Plan, out: str | os.PathLike[str] | None = None) -> Path:
    """Write the plan's files to `out` (by default REPO/.envsolve), and return that folder."""
    folder = _folder(plan, out)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file", "Pass a folder to --out.")
    files = contents(plan, folder)
    if not (folder / PLAN_FILE).exists():
        taken = [name for name in (*files, "patches") if (folder / name).exists()]
        if taken or folder.resolve() == Path(plan.repo):
            raise InputError(
                f"{folder} holds {', '.join(taken) or 'the repo'}, which envsolve did not write",
                "Pass a new or empty folder to --out.",
            )
    for name, data in files.items():
        write_atomic(folder / name, data, executable=name == "setup.sh")
    for name in _leftovers(folder, files):
        (folder / name).unlink()
    return folder


def read_plan(out: str | os.PathLike[str]) -> Plan:
    """The plan in `out`, or in `out`/.envsolve."""
    path = plan_folder(Path(out)) / PLAN_FILE
    try:
        data = msgspec.json.decode(decode(path.read_bytes()), type=dict)
        if data.get("format", 1) != 1:
            raise InputError(f"{path} has format {data['format']}", "Upgrade envsolve to read it.")
        plan = msgspec.convert(data, Plan)
        if "request" not in data:
            plan = replace(plan, request=_request_of(plan.flags))
    except (msgspec.MsgspecError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}", "Run `envsolve resolve` again.") from error
    return replace(plan, repo=str((path.parent / plan.repo).resolve()))


def _request_of(flags: tuple[str, ...]) -> Request:
    """The first release kept a plan's request only as these words."""
    words = [word for word in flags if word != "--strict"]
    pairs = [(f[2:].replace("-", "_"), v) for f, v in zip(words[::2], words[1::2], strict=True)]
    own = {"gpu": [value for name, value in pairs if name == "gpu"], "strict": "--strict" in flags}
    return Request().updated(cast(Flags, dict(pairs) | own))


def find_plan(place: Path) -> Path | None:
    """`place` or its .envsolve, whichever holds a plan."""
    return next((f for f in (place, place / ".envsolve") if os.path.isfile(f / PLAN_FILE)), None)


def plan_folder(place: Path) -> Path:
    folder = find_plan(place)
    if folder is None:
        raise InputError(f"there is no {PLAN_FILE} in {place}", "Run `envsolve resolve` first.")
    return folder
