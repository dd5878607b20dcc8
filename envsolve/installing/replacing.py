"""Keeping an environment and its written folder as they are, until a change to them has worked."""

import os
import shutil
from pathlib import Path

from envsolve import added, output
from envsolve.files import write_atomic
from envsolve.installing.environment import Environment
from envsolve.output import record
from envsolve.steps import ownership, private, removing, upkeep, users

_NEVER_REWRITTEN = ("build", "src", users.IN_USE)  # in the environment's state


def keep_twin(environment: Environment) -> None:
    """Set a twin aside, as setup does with an environment that it replaces.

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
        draft.rename(environment.previous.prefix)
    finally:
        removing.delete(draft)


def restore(environment: Environment, folder: Path, repo: Path) -> bool:
    """Put back the environment that was set aside, with what it had built and patched."""
    real, previous = environment.real, environment.previous
    if not previous.finished or (real.exists() and not environment.ours):
        return False
    if real.exists():
        removing.send_off(real, real)
    previous.prefix.rename(real)
    upkeep.tidy(real, repo, folder)
    return True


def drop_previous(environment: Environment, folder: Path, repo: Path) -> None:
    if environment.previous.ours:
        removing.send_off(environment.previous.prefix, environment.real)
        upkeep.tidy(environment.real, repo, folder)


class SavedFolder:
    """envsolve's own files in a written folder: the plan, its scripts and its locks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = {path: (path.read_bytes(), path.stat().st_mode) for path in self._own()}

    def _own(self) -> list[Path]:
        names = (*record.read(self._folder), record.FILE, added.FILE, private.FILE)
        paths = [*(record.unlinked(self._folder, n) for n in names), *output.locks(self._folder)]
        return [path for path in paths if path.is_file()]

    def restore(self) -> None:
        for path in set(self._own()) - self._files.keys():
            path.unlink()
        for path, (data, mode) in self._files.items():
            if not path.is_file() or path.read_bytes() != data:
                write_atomic(path, data, secret=True)
                path.chmod(mode)
