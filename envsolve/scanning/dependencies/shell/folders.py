"""Where the commands are: in the repo, in a clone of another one, or somewhere else.

Docs are loose about this. They leave out a `cd`, or start a path with a placeholder. So a path is
first read as the shell would read it, and then as its author must have meant it.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.scanning.dependencies.findings import GitClone
from envsolve.scanning.dependencies.layout import Layout, is_under

REPO = "/{work}/{repo}"
PLACEHOLDER = lazy.compile(
    r"[$<{%]|\.\.\.|(?i:path[/_-]?to|your|xxx|(root|repo|project|code)[_-]?(dir|path|root|folder)"
    r"|_(root|home|dir|path)\b)"
)
_MAX_PLACES = 200  # clones and copies that are remembered


class RepoPath(NamedTuple):
    path: str
    folder: str  # from which the written path leads there


class Folders:
    """A shell's working folder and disk. Paths are absolute, with the repo at `REPO`."""

    def __init__(self, layout: Layout, start: str, home: str) -> None:
        """Start in the folder `start`. `home` is that of the file which holds the commands."""
        self._layout = layout
        self.home = home
        self.cwd = self._start = self._previous = self._last = absolute(start)
        self._stack: tuple[str, ...] = ()
        self.clones: dict[str, GitClone] = {}
        self.copies: dict[str, str] = {}  # the repo's path that was copied to each
        self.made: set[str] = set()
        self.own_clone = ""  # its folder's name, until the commands enter it
        self.unpacked = False  # whether an archive was, in this block

    def new_block(self) -> None:
        self.unpacked = False
        if (clone := self.clone_at(".")) and clone[0].used:
            self.cwd = self._start

    def new_section(self) -> None:
        if self.cwd != self._start:
            self._previous, self.cwd = self.cwd, self._start

    def suggest(self, written: str) -> bool:
        """Note a folder that a sentence names, where the next commands may run. False if none."""
        folder = self._layout.find(".", written)
        if folder not in self._layout.folders:
            return False
        self._previous = absolute(folder)
        return True

    def add_clone(self, written: str, clone: GitClone) -> None:
        if len(self.clones) < _MAX_PLACES:
            self.clones[self.exact(written)] = clone

    def add_copy(self, written: str, source: str) -> None:
        if len(self.copies) < _MAX_PLACES:
            self.copies[self.exact(written)] = source

    def exact(self, written: str, base: str = "") -> str:
        written = re.sub(r"^(?=[$~<%]|\w:)", "/", written.replace("\\", "/"))
        return posixpath.normpath(posixpath.join(base or self.cwd, written))[:1000]

    def _resolve(self, written: str, base: str = "") -> str:
        """Like `exact`, but a clone's name leads to that clone from anywhere."""
        path, parts = self.exact(written, base), written.replace("\\", "/").split("/")
        if self.own_clone and self.own_clone in parts:
            return self.exact("/".join(parts[parts.index(self.own_clone) + 1 :]), REPO)
        for known in reversed(self.clones):
            name = posixpath.basename(known)
            if name in parts and not is_under(path, known) and not self._is_folder(path):
                return self.exact("/".join(parts[parts.index(name) + 1 :]), known)
        for known, source in self.copies.items():
            if is_under(path, known):
                return absolute(source + path[len(known) :])
        return path

    def clone_at(self, written: str) -> tuple[GitClone, str] | None:
        """The clone that `written` leads into, and the path within it."""
        path = self._resolve(written)
        top = max((known for known in self.clones if is_under(path, known)), key=len, default="")
        return (self.clones[top], path[len(top) + 1 :]) if top else None

    def landing(self, name: str, target: str) -> str | None:
        """The path in the repo that a folder of that name gets when it is copied to `target`."""
        path = self.exact(target)
        within = self._is_folder(path) or path in self.made or target.endswith("/")
        return relative(f"{path}/{name}" if within and posixpath.basename(path) != name else path)

    def _is_folder(self, path: str) -> bool:
        return relative(path) in self._layout.folders

    def find(self, written: str, test: Callable[[str], bool]) -> RepoPath | None:
        """The path of the repo that `written` means, among those that pass `test`."""
        for path, folder in self._readings(written):
            found = self._layout.find(".", path) if path else None
            if found and test(found):
                there = folder in self._layout.folders or self._layout.is_absent(f"{folder}/")
                return RepoPath(found, folder if folder and there else ".")
        return None

    def _readings(self, written: str) -> Iterator[tuple[str | None, str | None]]:
        if inside := self.clone_at(written):
            clone, path = inside
            if clone.maybe_own:
                clone.entered = True
                here = self.clone_at(".")
                yield path or ".", here and here[1]
            if not (clone.used and self.clone_at(".") and written.strip("./").count("/")):
                return
        yield relative(self._resolve(written)), relative(self.cwd)
        if not written.startswith(".."):
            for base in (absolute(self.home), REPO, self._previous):
                yield relative(self._resolve(written, base)), relative(base)
        parts = [part for part in re.split(r"[/\\]", written) if part.strip(".")][-20:]
        for start in range(len(parts)):
            yield "/".join(parts[start:]), "."
        lost = self.cwd == self._start or not self._is_folder(self.cwd) or parts[1:]
        if parts and lost and (only := self._layout.ending(tail := "/".join(parts))):
            yield only, only.removesuffix(tail).rstrip("/")

    def change(self, written: str, *, push: bool = False) -> None:
        self._stack = (*self._stack[-20:], self.cwd) if push else self._stack
        self._last, self.cwd = self.cwd, self._last if written == "-" else self._target(written)
        if inside := self.clone_at("."):
            inside[0].entered = True
        if self.own_clone in written.replace("\\", "/").split("/"):
            self.suggest(self.own_clone)  # it may have meant the repo's folder of that name
            self.own_clone = ""

    def pop(self) -> None:
        self.cwd, self._stack = (self._start, *self._stack)[-1], self._stack[:-1]

    def _target(self, written: str) -> str:
        path, inside = self._resolve(written), self.clone_at(written)
        if not written.strip("./") or path in self.made or (inside and not inside[0].used):
            return path
        if found := self.find(written, self._layout.folders.__contains__):
            return absolute(found.path)
        if inside:
            return path
        if self.unpacked:
            self.add_clone(written, GitClone(""))
        return REPO if PLACEHOLDER.search(written) and not self.unpacked else path


def absolute(path: str) -> str:
    return posixpath.normpath(f"{REPO}/{path}")


def relative(path: str) -> str | None:
    """Return `path` from the repo's root; None outside it."""
    return path[len(REPO) + 1 :] or "." if is_under(path, REPO) else None
