"""What builds are changing in a repo, written down before each change.

The journal and the copies lie in the repo, so they outlive a killed setup and its environment.
"""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional, Set

from .files import ORIGINALS, Stamp, append_line, read_lines, replacing, stamp_of, write_atomic

_LONG_AGO = 315_705_600  # in 1980, where the dates of a wheel begin


class Change(NamedTuple):
    saved: Optional[Path]  # the file as it was, if there was one
    build: Optional[str]  # None if it is not known that a build wrote it
    sealed: bool = False
    stamp: Stamp = None  # once sealed, how the build left it


def folder_of(root: Path) -> Path:
    folder = root / ORIGINALS / ".builds"
    for place in (folder.parent, folder):
        if place.is_symlink():
            raise OSError(f"{place} is a link, and envsolve writes nothing through one. Remove it.")
    return folder


def make_folder(root: Path) -> Path:
    folder = folder_of(root)
    if not (folder.parent / ".gitignore").exists():
        write_atomic(folder.parent / ".gitignore", b"*\n")
    folder.mkdir(exist_ok=True)
    return folder


def is_plain(root: Path, name: object) -> bool:
    """Whether a name from a record stays inside `root`. A cloned repo may bring its own records."""
    if not isinstance(name, str):
        return False
    folder = (root / name).parent.resolve()
    return root in (folder, *folder.parents) and ".." not in Path(name).parts


def copy(source: Path, target: Path) -> None:
    """Atomic, with the file's time and mode. A link is copied as a link."""
    with replacing(target) as draft:
        shutil.copy2(source, draft, follow_symlinks=False)


class Journal:
    """Several builds, each in its own process, write to the same journal."""

    def __init__(self, root: Path, build: Optional[str] = None) -> None:
        self._root, self._build = root, build
        self._folder = folder_of(root) / "journal"
        self._seen: Set[Path] = set()

    def _add(self, kind: str, path: Path, *more: object) -> None:
        if not self._folder.is_dir():
            make_folder(self._root)
        append_line(self._folder / "lines", kind, path.relative_to(self._root).as_posix(), *more)

    def _save(self, path: Path) -> str:
        if path in self._seen or not os.path.lexists(path):
            return ""
        name = os.urandom(8).hex()  # with no suffix that a recipe's `find -delete` would match
        copy(path, make_folder(self._root) / "journal" / name)
        return name

    def before_write(self, path: Path, *, known: bool = True) -> None:
        self._add("write", path, self._save(path), self._build if known else None)
        self._seen.add(path)

    def before_mkdir(self, path: Path) -> None:
        self._add("mkdir", path, self._build)

    def seal(self, path: Path) -> None:
        self._add("seal", path, stamp_of(path))

    def watch(self, path: Path) -> None:
        """Save a file that may be changed unseen."""
        self._add("watch", path, self._save(path), stamp_of(path))

    def age(self, path: Path) -> None:
        """Make an old product look out of date, until `close`."""
        status = path.lstat()
        with contextlib.suppress(PermissionError):
            if os.access(path.parent, os.W_OK):
                self._add("age", path, status.st_atime_ns, status.st_mtime_ns)
                os.utime(path, (_LONG_AGO, _LONG_AGO))

    def _lines(self, *kinds: str) -> List[List[Any]]:
        lines = read_lines(self._folder / "lines")
        return [line for line in lines if line[0] in kinds and is_plain(self._root, line[1])]

    def _saved(self, name: object) -> Optional[Path]:
        path = self._folder / os.path.basename(str(name))
        return path if name and os.path.lexists(path) else None

    def changes(self) -> Dict[Path, Change]:
        """Each file that was written, or that was watched and has changed."""
        found: Dict[Path, Change] = {}
        for kind, name, *more in self._lines("watch", "write", "seal"):
            path = self._root / name
            if kind == "watch" and stamp_of(path) != more[1]:
                found[path] = Change(self._saved(more[0]), None)
            elif kind == "write":
                saved = found[path].saved if path in found else self._saved(more[0])
                found[path] = Change(saved, more[1])
            elif kind == "seal" and path in found:
                found[path] = found[path]._replace(sealed=True, stamp=more[0])
        return found

    def folders(self) -> Dict[Path, str]:
        return {self._root / name: build for _, name, build in self._lines("mkdir")}

    def restore_times(self, saved: Dict[Path, Optional[Path]]) -> None:
        """Give each aged file, or its copy in `saved`, its own time again."""
        for _, name, accessed, modified in self._lines("age"):
            path = self._root / name
            for file in filter(None, (path, saved.get(path))):
                if file.exists() and file.lstat().st_mtime == _LONG_AGO:
                    os.utime(file, ns=(accessed, modified))

    def close(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self._folder / "lines").unlink()
        shutil.rmtree(self._folder, ignore_errors=True)
