"""What `envsolve clean` removes: only what setup can be shown to have made."""

import contextlib
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from envsolve.model import originals, runner
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import unlinked
from envsolve.model.values import Value
from envsolve.setup import artefacts, guard, kernels, ownership, patches, removing, users
from envsolve.setup.artefacts import Artefacts, Entry, plan_name
from envsolve.setup.environment import Environment, is_link, is_originals, is_ours

Others = Iterable[tuple[Path, Path]]


class Made(Value, frozen=True):
    path: str
    bytes: int
    freed: int  # the rest is linked from a package cache, and stays there


def measured(path: Path, less: Iterable[Path] = ()) -> Made:
    size = freed = 0
    inside = (os.path.join(place, name) for place, _, names in os.walk(path) for name in names)
    for file in inside if removing.is_folder(path) else (str(path),):
        found = os.lstat(file)
        size += found.st_size
        freed += found.st_size if found.st_nlink == 1 else 0
    for part in map(measured, less):
        size, freed = size - part.bytes, freed - part.freed
    return Made(str(path), size, freed)


def _is_of(plan: str, entry: Entry) -> bool:
    return bool(entry["plan"] == plan)


class Cleaning:
    """All that one written folder's setup made. Nothing is removed before `run`."""

    def __init__(
        self, folder: Path, repo: Path, environment: Environment, others: Others = ()
    ) -> None:
        """`others` are the repos of `--with`, each with its folder of patches."""
        self._others = [(other, plan_name(own, other)) for other, own in others if other.is_dir()]
        self._folder, self._repo, self._environment = folder, repo, environment
        self._plan, real = plan_name(folder, repo), environment.real
        self.shared = users.other_users(real, folder)
        if is_originals(folder, environment.prefix):
            self.shared = self.shared or "belongs to the repo that this is a copy of"
        self._prefixes = []
        if not self.shared:
            found = [real, environment.previous.real, environment.snapshot, *removing.leaving(real)]
            self._prefixes = list(filter(is_ours, found))
        self._check_idle()
        guard.settle(repo, guard.Builder(self._plan))  # for a setup that was killed
        for prefix in (real, *self._prefixes):
            artefacts.take_over(prefix / "envsolve", repo, folder)
        logs = sorted(unlinked(folder, "logs").glob("install-*.log"))
        self._files = [*kernels.registered(folder), *logs]
        for path in sorted(unlinked(folder, runner.HOME).glob("*")):
            if path != folder / runner.PYTHON:  # what setup fetched or copied for the runner
                self._files.append(path)
        record = Artefacts(repo)
        built = record.intact(partial(_is_of, self._plan))
        self.put_back = [path for path in built if record.made[path].get("displaced")]
        self.patched = originals.patched_files(repo)
        for other, name in self._others:
            built += Artefacts(other).intact(partial(_is_of, name))
            self.patched += (str(other / file) for file in originals.patched_files(other))
        self.kept: list[Path] = []  # the user's, in the environment's folder
        self.made = [measured(path) for path in built]
        for prefix in self._prefixes:
            kept = ownership.users_files(prefix)
            self.kept += kept
            if prefix != real or environment.exists or not kept:
                self.made.append(measured(prefix, kept))
        self.made += map(measured, self._files)

    def _check_idle(self) -> None:
        for prefix in self._prefixes:
            if running := users.running_jobs(prefix):
                raise EnvsolveError(
                    f"the environment at {self._environment.prefix} {running}",
                    "Let that end, then run this again. Nothing was removed.",
                )

    def run(self) -> None:
        self._check_idle()
        Artefacts(self._repo).withdraw(partial(_is_of, self._plan))
        for path in self._files:
            if path.is_dir():
                removing.delete(path)
            path.unlink(missing_ok=True)
            if path.name == "kernel.json":
                with contextlib.suppress(OSError):  # it may hold the user's logo
                    path.parent.rmdir()
        if self._prefixes:
            self._remove_environment()
        else:
            users.unregister(self._environment.real, self._folder)
        patches.undo_all(self._repo)
        for other, name in self._others:
            Artefacts(other).withdraw(partial(_is_of, name))
            patches.undo_all(other)

    def _remove_environment(self) -> None:
        real, link = self._environment.real, self._environment.prefix
        if not os.path.lexists(real):
            self._prefixes[0].rename(real)
        if is_ours(previous := self._environment.previous.real):
            removing.send_off(previous, real)
        if is_ours(real):
            removing.sweep(real)
            removing.remove(real)
        if is_link(link) and not real.exists():
            link.unlink()
