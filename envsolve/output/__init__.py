"""Writing a plan as files that work without envsolve, and keeping a folder up to date with them."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model import migrations, others, private, stored
from envsolve.model.errors import InputError
from envsolve.model.files import locked, unlinked, write_atomic
from envsolve.model.plan import Plan
from envsolve.model.runner import FILE as RUNNER
from envsolve.model.stored import PLAN_FILE, NewerFormat
from envsolve.output import (
    added,
    ignores,
    listings,
    packages,
    pixi,
    plans,
    privacy,
    pylock,
    record,
    runner,
    scripts,
)
from envsolve.output.comparing import is_reworded, is_same
from envsolve.output.patches import make_patches

# For other tools than setup. Where the user keeps a file of their own by such a name, it stays.
_EXTRAS = ("pixi.toml", "apptainer.def", pylock.FILE)
Listed = Sequence[pylock.Entry] | None


def read_plan(out: str | os.PathLike[str]) -> Plan:
    """The plan in `out`, or in `out`/.envsolve, with this machine's logins and paths."""
    return stored.read(plans.plan_folder(Path(out)))


def as_stored(plan: Plan, out: Path) -> Plan:
    """With what the stored plan has and a new one cannot: the sources that `install` read, and,
    while the packages stay the same, the digest that their locks were made for."""
    with contextlib.suppress(InputError):
        old = read_plan(out) if record.is_written(out) else plan
        plan = plans.kept(plan, old)
        if locks(out):
            plan = migrations.as_first_locked(plan, old)
        if old.recipe.digest() == plan.recipe.digest():
            return replace(plan, digest=old.digest)
    return plan


def plan_text(plan: Plan, out: Path) -> bytes:
    return plans.encoded(plans.stored(as_stored(plan, out), out))


def busy(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Keeps any other envsolve or setup out of the folder."""
    return locked(unlinked(folder, ".lock"))


def contents(plan: Plan, out: Path, listed: Listed = None) -> dict[str, bytes]:
    """Every file of the plan, by its path inside `out`.

    `listed` is the files of its pip packages; by default, as pylock.toml has them.
    """
    out = Path(os.path.realpath(out))
    whole = as_stored(plan, out)
    whole = replace(whole, env=dict(sorted(whole.env.items())))  # as a stored plan has them
    root, plan = Path(whole.repo), plans.stored(whole, out)  # no file is given anything private
    kb = Knowledge()
    table = runner.restored_table(plan, kb)
    links = [" ".join(pair) for pair in listings.pip_indexes(plan)]
    patches = {
        (folder.relative_to(out) / "patches" / patch.name).as_posix(): patch.diff
        for one, folder in ((whole, out), *others.each(whole, out))
        for patch in make_patches(Path(one.repo), one.recipe.patched, one.toolchain, kb.hazards)
    }
    own = packages.own_packages(plan, root, out, table, patches.values(), links)
    way = out.relative_to(root).as_posix() if out.is_relative_to(root) else "."
    files = {
        ".gitignore": ignores.gitignore(plan),
        "environment.yml": listings.environment_yml(plan, own, way),
        "requirements.txt": listings.requirements_txt(plan, own, way),
        "pixi.toml": pixi.manifest(plan, kb, own),
        RUNNER: runner.archive(table),
        **packages.files(own, out),
        **scripts.files(plan, root, out, kb),
    }
    if text := own and pylock.render(
        plan, pylock.stored(out) if listed is None else listed, own, files
    ):
        files[pylock.FILE] = f"{scripts.header(plan)}\n".encode() + text
    return files | patches | plans.patch_files(plan) | {PLAN_FILE: plans.encoded(plan)}


def _folder(plan: Plan, out: str | os.PathLike[str] | None) -> Path:
    if out is None:
        return unlinked(Path(plan.repo), plans.FOLDER)
    return Path(os.path.expanduser(out))


def _secrets(plan: Plan, folder: Path) -> private.Secrets:
    """What the folder's private file must hold: all that the user's own requirements need."""
    secrets: private.Secrets = {}
    repo = Path(plan.repo)
    for line in (*added.read(folder, repo).values(), *plan.request.added, *plan.request.with_):
        private.hide(line, repo, secrets)
    return secrets


def _users(folder: Path, files: dict[str, bytes], own: dict[str, str]) -> set[str]:
    """Files that stay as they are: a patch that was edited is the user's from then on."""
    edited = record.edited(folder, {name: own[name] for name in own if name != RUNNER})
    taken = [name for name in files if name not in own and os.path.lexists(folder / name)]
    return {
        name
        for name in (*edited, *taken)
        if name.endswith(".patch") or (name in _EXTRAS and not record.marked(folder / name))
    }


def stale(plan: Plan, out: str | os.PathLike[str] | None = None) -> list[str]:
    """The files in `out` that are not what this plan gives, its locks among them."""
    folder = _folder(plan, out)
    files, own = contents(plan, folder), record.read(folder)

    def matters(name: str) -> bool:
        present = record.content(folder, name) if name in files else None
        if present is None:
            return not (name == pylock.FILE and plan.pins and plan.pins.mirrored)
        # The runner of another release carries the same plan out too.
        is_other_runner = name == RUNNER and own.get(name) == record.checksum(present)
        return not (is_other_runner or is_reworded(name, present, files[name]))

    changed = filter(matters, _differing(plan, folder, files, edits=True))
    return [*changed, *stale_locks(as_stored(plan, folder), folder)]


def outdated(plan: Plan, folder: Path) -> list[str]:
    """The files that writing would change. A user's own edit does not count."""
    return _differing(plan, folder, contents(plan, folder), edits=False)


def _differing(plan: Plan, folder: Path, files: dict[str, bytes], *, edits: bool) -> list[str]:
    own = record.read(folder)
    kept = _users(folder, files, own)
    changed = [
        name
        for name, data in files.items()
        if not os.path.isfile(folder / name)
        or not (
            is_same(name, (folder / name).read_bytes(), data)
            or (not edits and own.get(name) == record.checksum(data))
        )
    ]
    changed += [name for name in own if name not in files and os.path.isfile(folder / name)]
    if added.public(folder, Path(plan.repo)) is not None:
        changed.append(added.FILE)
    if _secrets(plan, folder) != private.read(folder):
        changed.append(private.FILE)
    if privacy.lacks_link(Path(plan.repo), folder):
        changed.append(privacy.REPO_LINK)
    return [name for name in changed if name not in kept]


def locks(folder: Path) -> list[Path]:
    files = sorted([*folder.glob("[!.]*.lock"), *folder.glob("conda-lock.yml")])
    return [path for path in files if path.is_file() and b"envsolve-input" in path.read_bytes()]


def stale_locks(plan: Plan, folder: Path) -> list[str]:
    return [path.name for path in locks(folder) if plan.digest.encode() not in path.read_bytes()]


def is_locked(plan: Plan, folder: Path) -> bool:
    """Tell whether the folder has locks, and all are this plan's."""
    return bool(locks(folder)) and not stale_locks(plan, folder)


def emit(plan: Plan, out: str | os.PathLike[str] | None = None) -> Path:
    """Write the plan's files to `out` (by default REPO/.envsolve), and return that folder."""
    folder = _folder(plan, out)
    write(plan, folder)
    return folder


def write(plan: Plan, folder: Path, *, edits: bool = True, listed: Listed = None) -> list[Path]:
    """Returns the copies that were kept of files that someone had edited.

    Unless `edits`, such a file stays as it is where the plan gives what it gave before.
    """
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder", "Pass a folder to --out.")
    own, files = record.read(folder), contents(plan, folder, listed)
    if os.path.isfile(folder / PLAN_FILE):
        try:
            read_plan(folder)
        except NewerFormat:
            raise
        except InputError:
            own |= {PLAN_FILE: ""} if PLAN_FILE in own else {}  # damaged, so a copy is kept
    for name in {*files, *own, record.FILE}:
        unlinked(folder, name)
    users = _users(folder, files, own)
    files = {name: data for name, data in files.items() if name not in users}
    taken = [name for name in files if name not in own and os.path.lexists(folder / name)]
    if not own and os.path.lexists(folder / record.FILE):
        taken.append(record.FILE)
    if taken or folder.resolve() == Path(plan.repo):
        raise InputError(
            f"{folder} holds {', '.join(taken[:5]) or 'the repo'}, which envsolve did not write",
            "Move that away, or pass a new or empty folder to --out.",
        )
    own = {name: sum for name, sum in own.items() if name not in users}
    sums = {name: record.checksum(data) for name, data in files.items()}
    changed = {name: sums.get(name, own[name]) for name in record.edited(folder, own)}
    edited = set(record.edited(folder, changed))
    spared = set() if edits else {name for name in edited if own[name] == sums.get(name)}
    kept = [record.keep(folder, name) for name in sorted(edited - spared)]
    # First, so that an interruption leaves no file unaccounted for.
    record.write(folder, sums | own)
    for name, data in files.items():
        if name in spared:
            continue
        if record.content(folder, name) != data:
            write_atomic(folder / name, data, executable=name == "setup.sh")
    _write_private(plan, folder)
    for name in own.keys() - files.keys():
        record.remove(folder, name)
    record.write(folder, sums)
    runner.name_python(folder)
    return kept


def _write_private(plan: Plan, folder: Path) -> None:
    repo = Path(plan.repo)
    privacy.write(folder, _secrets(plan, folder))
    if (lines := added.public(folder, repo)) is not None:
        write_atomic(unlinked(folder, added.FILE), lines)
    if privacy.lacks_link(repo, folder):
        privacy.link(repo, folder)


class SavedFolder:
    """envsolve's own files in a written folder: the plan, its scripts and its locks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = {path: (path.read_bytes(), path.stat().st_mode) for path in self._own()}

    def _own(self) -> list[Path]:
        names = (*record.read(self._folder), record.FILE, added.FILE, private.FILE)
        paths = [*(unlinked(self._folder, name) for name in names), *locks(self._folder)]
        return [path for path in paths if path.is_file()]

    def restore(self) -> None:
        for path in set(self._own()) - self._files.keys():
            path.unlink()
        for path, (data, mode) in self._files.items():
            if not path.is_file() or path.read_bytes() != data:
                write_atomic(path, data, secret=True)
                path.chmod(mode)
