"""Removing an environment without the user's files in it.

An environment that is on its way out is first renamed to PREFIX.leaving-N. Its mark goes last, so
that whatever an interruption leaves is still known to be setup's.
"""

import contextlib
import filecmp
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envsolve.model import events
from envsolve.probe.files import write_atomic
from envsolve.setup import ownership
from envsolve.setup.environment import is_link, is_ours

_STATUS = ("envsolve/report.json", "envsolve/unfinished", "envsolve/toolchain")
# In the order of their removal. They say that the folder is setup's, and which files in it are.
_RECORDS = ("envsolve/claimed", "envsolve/users", "envsolve/home")


def leaving(prefix: Path) -> list[Path]:
    beside = prefix.parent.iterdir() if prefix.parent.is_dir() else ()
    found = (path for path in beside if path.name.startswith(f"{prefix.name}.leaving-"))
    return sorted(path for path in found if is_ours(path) and not path.is_symlink())


def send_off(old: Path, prefix: Path) -> Path:
    """Have `sweep` remove `old`, which is or was the environment at `prefix`."""
    return old.rename(f"{prefix}.leaving-{os.urandom(4).hex()}")


def sweep(prefix: Path) -> None:
    """Remove the environments that `prefix` replaced. It takes over the user's files in them."""
    for old in leaving(prefix):
        ownership.claim_new(old)
        for path in ownership.users_files(old):
            _carry(path.relative_to(old), old, prefix)
        if is_ours(prefix):
            _carry_saved(old, prefix)
        _remove_all_but(old, set())


def _carry_saved(old: Path, new: Path) -> None:
    """The checkpoints that an environment saved are trusted by the one that takes its place."""
    for path in old.glob("envsolve/saved/*"):
        target = new / path.relative_to(old)
        lists = (file.read_bytes() for file in (path, target) if file.exists())
        write_atomic(target, b"".join(dict.fromkeys(b"".join(lists).splitlines(keepends=True))))


def _carry(name: Path, old: Path, new: Path) -> None:
    source, target = old / name, new / name
    if is_folder(source) and is_folder(target):
        for inner in source.iterdir():
            _carry(name / inner.name, old, new)
        return
    if source.is_symlink() and target.is_symlink():
        if os.readlink(source) == os.readlink(target):
            return
    elif source.is_file() and target.is_file() and _has_same_content(source, target):
        return
    # Code among the packages was made for the old ones.
    if _is_taken(name, new) or "site-packages" in name.parts or name.parts[0] == "envsolve":
        _set_aside(source, name, new)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)


def _set_aside(source: Path, name: Path, prefix: Path) -> None:
    place = "kept" / name
    while _is_taken(place, prefix):
        place = f"kept-{os.urandom(2).hex()}" / name
    (prefix / place).parent.mkdir(parents=True, exist_ok=True)
    source.rename(prefix / place)
    events.warn(f"your {name.as_posix()} in the environment is now {prefix / place}")


def _has_same_content(first: Path, second: Path) -> bool:
    return first.samefile(second) or filecmp.cmp(first, second, shallow=False)


def _is_taken(name: Path, prefix: Path) -> bool:
    above = (prefix / folder for folder in name.parents)
    return os.path.lexists(prefix / name) or any(folder.is_file() for folder in above)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_link(path)


def remove(prefix: Path) -> None:
    """Remove an environment. The user's files stay in place, with the mark that lets setup in."""
    ownership.claim_new(prefix)
    for path in ownership.users_files(prefix):
        # Without the records, these would later pass for the environment's own.
        if prefix / "envsolve" in path.parents or path.name.lower().startswith("activate"):
            _set_aside(path, path.relative_to(prefix), prefix)
    _remove_all_but(prefix, set(ownership.users_files(prefix)))


def _remove_all_but(prefix: Path, kept: set[Path]) -> None:
    state = prefix / "envsolve"
    if not (state / "home").exists():
        write_atomic(state / "home", os.fsencode(f"{prefix}\n"))
    for first in ("bin/python", "python.exe", "Scripts/python.exe", *_STATUS):
        delete(prefix / first)  # so that nothing takes the rest for an environment
    last = [prefix / name for name in _RECORDS]
    lists = [*prefix.glob("conda-meta/*.json"), *prefix.glob("[Ll]ib/*/site-packages/*.dist-info")]
    lists += prefix.glob("Lib/site-packages/*.dist-info")
    _prune(prefix, {*kept, *last, *lists})
    _prune(prefix, {*kept, *last})
    for path in last[:-1] if kept else (*last, state, prefix):
        delete(path)


def _prune(folder: Path, spared: set[Path]) -> None:
    above = {parent for path in spared for parent in path.parents}
    waiting = [folder]
    for folder in waiting:
        for path in folder.iterdir():
            if path in spared:
                continue
            if path in above and is_folder(path):
                waiting.append(path)
            else:
                delete(path)


def delete(path: Path) -> None:
    """A file, a link, or a folder with all that it holds."""
    if is_folder(path):
        shutil.rmtree(path, onerror=_as_writable)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def _as_writable(action: Callable[[str], object], path: str, error: Any) -> None:
    """Windows deletes no file that is read-only, and Linux none in a folder that is."""
    if action not in (os.unlink, os.rmdir):
        raise error[1]
    os.chmod(path if os.name == "nt" else os.path.dirname(path), stat.S_IRWXU)
    action(path)
