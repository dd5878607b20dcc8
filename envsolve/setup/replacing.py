"""Keeping an environment as it is, at PREFIX.previous, until a change to it has worked."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from envsolve.model import events, originals
from envsolve.probe import journal
from envsolve.probe.files import checksum, read_state, write_atomic
from envsolve.setup import artefacts, guard, ownership, patches, removing, users
from envsolve.setup.environment import Environment, is_ours

_NEVER_REWRITTEN = ("build", "src", users.IN_USE)  # in the environment's state


def keep_twin(environment: Environment, place: Path) -> None:
    """Copy an environment to `place`, from where it can be put back.

    Installers replace files and never write into them, so the twin is made of hard links.
    """
    real, state = environment.real, environment.state
    theirs = {p for p in ownership.users_files(real) if "site-packages" not in p.parts}

    def link(source: str, target: str) -> None:
        inside = Path(source).relative_to(real).parts
        try:
            if inside[0] == state.name and inside[1] not in _NEVER_REWRITTEN:
                shutil.copy2(source, target)
            else:
                os.link(source, target)
        except OSError:  # the file system has no hard links
            shutil.copy2(source, target)

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name) in theirs]

    draft = Path(f"{real}.leaving-twin")  # setup removes it if this is interrupted
    removing.delete(draft)
    try:
        shutil.copytree(real, draft, symlinks=True, ignore=left_out, copy_function=link)
        draft.rename(place)
    finally:
        removing.delete(draft)


@contextlib.contextmanager
def snapshot(environment: Environment, folder: Path, repo: Path) -> Iterator[Callable[[], None]]:
    """Yield a function that puts the environment back as it is now, with its builds and patches."""
    real, place = environment.real, environment.snapshot
    had_previous = environment.previous.ours
    if is_ours(place):  # of an install that was killed
        removing.delete(place)
    if environment.ours and not os.path.lexists(place):
        keep_twin(environment, place)
        checkpoint(place, repo)

    def put_back() -> None:
        if is_ours(place):
            if real.exists():
                removing.send_off(real, real)
            place.rename(real)
            tidy(real, folder, repo)

    try:
        yield put_back
    finally:
        if not had_previous:  # another toolchain sets aside the environment that has just failed
            drop_previous(environment, folder, repo)
        if is_ours(place):
            removing.delete(place)


def restore(environment: Environment, folder: Path, repo: Path) -> None:
    """Put back the environment that was set aside, with what it had built and patched."""
    real, previous = environment.real, environment.previous
    if not previous.finished or (real.exists() and not environment.ours):
        return
    if real.exists():
        removing.send_off(real, real)
    previous.real.rename(real)
    tidy(real, folder, repo)
    events.step(f"The earlier environment is back at {environment.prefix}")


def drop_previous(environment: Environment, folder: Path, repo: Path) -> None:
    if environment.previous.ours:
        removing.send_off(environment.previous.real, environment.real)
    tidy(environment.real, folder, repo)


def tidy(prefix: Path, folder: Path, repo: Path) -> None:
    """Finish an exchange of environments, whichever of the two has stayed."""
    for old in removing.leaving(prefix):
        artefacts.take_over(old / "envsolve", repo, folder)
    removing.sweep(prefix)
    _roll_back(prefix, repo)


def checkpoint(previous: Path, repo: Path) -> None:
    """Save the libraries and patches in the repo, which come back if that environment does."""
    folder = previous / "envsolve" / "checkpoint"
    if (folder / "made.json").exists():
        return
    record = artefacts.Artefacts(repo)
    made = {}
    for path in record.intact():
        journal.copy(path, folder / "files" / record.made[path]["sum"])
        made[path.relative_to(repo).as_posix()] = record.made[path]
    for number, (name, diff) in enumerate(originals.changes(repo).items()):
        head = b"+++ b/" + os.fsencode(name)
        diff = re.sub(rb"(?m)^\+\+\+ .*", lambda _: head, diff, count=1)  # noqa: B023
        write_atomic(folder / "patches" / f"{number}.patch", diff)
    write_atomic(folder / "made.json", json.dumps({"repo": str(repo), "made": made}).encode())


def _roll_back(prefix: Path, repo: Path) -> None:
    """Only what setup made is changed, so an edit that the user made meanwhile stays."""
    folder = prefix / "envsolve" / "checkpoint"
    saved = read_state(folder / "made.json", repo="", made={})
    if saved["repo"] == str(repo):
        guard.settle(repo, guard.Builder(""))
        record = artefacts.Artefacts(repo)
        record.withdraw(lambda entry: entry not in saved["made"].values())
        try:
            patches.apply_all(repo, folder / "patches")
        finally:
            for name, entry in saved["made"].items():
                path = repo / name
                if checksum(path) != entry["sum"]:
                    if os.path.lexists(path):
                        entry = dict(entry, displaced=record.keep(path, path))
                    journal.copy(folder / "files" / entry["sum"], path)
                record.made[path] = entry
            record.save()
    shutil.rmtree(folder, ignore_errors=True)
