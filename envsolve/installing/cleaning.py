"""What `envsolve clean` removes: only what setup can be shown to have made."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from envsolve.installing import kernels
from envsolve.installing.environment import Environment, is_originals
from envsolve.output import record
from envsolve.steps import leftovers
from envsolve.values import Value


class Made(Value, frozen=True):
    path: str
    bytes: int
    freed: int  # the rest is linked from a package cache, and stays there


def measured(path: Path) -> Made:
    size = freed = 0
    inside = (os.path.join(place, name) for place, _, names in os.walk(path) for name in names)
    for file in inside if path.is_dir() and not path.is_symlink() else (str(path),):
        found = os.lstat(file)
        size, freed = size + found.st_size, freed + found.st_size * (found.st_nlink == 1)
    return Made(str(path), size, freed)


def made_by_setup(folder: Path, repo: Path, environment: Environment) -> Iterator[Path]:
    yield from (path for path in leftovers.removable(environment.state) if repo in path.parents)
    for each in (environment.previous, environment):
        if each.ours and not is_originals(folder, environment.prefix):
            yield from dict.fromkeys((each.real, each.prefix))
    yield from kernels.registered(folder)
    yield from sorted(record.unlinked(folder, "logs").glob("install-*.log"))


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
        if path.parent.suffix == ".egg-info" or path.name == "kernel.json":
            with contextlib.suppress(OSError):  # until its last file has gone
                path.parent.rmdir()
