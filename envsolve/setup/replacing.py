"""Keeping an environment as it is, at PREFIX.previous, until a change to it has worked."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from envsolve.model import events
from envsolve.setup import artefacts, checkpoint, ownership, removing, users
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
        checkpoint.save(place, repo)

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
    checkpoint.roll_back(prefix, repo)
