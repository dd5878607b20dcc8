"""Which folders of a repo are the authors' own work, and which paths their words mean."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property

from envsolve.model import lazy
from envsolve.scanning.tree import Tree

_VENDORED = lazy.compile(
    r"(^|/)(third[_-]?part(y|ies)|3rd[_-]?party|externs?|externals?|_?vendor(ed)?|submodules?"
    r"|deps|dependencies)/",
    re.I,
)
_SIDE = lazy.compile(
    r"(^|/)(tests?|testing|unit_?tests?|docs?|examples?|samples?|demos?|tutorials?|notebooks?"
    r"|bench(marks?)?|contrib|legacy|deprecated)/"
    r"|(^|/)(test_[^/]*|[^/]*_test|conftest|noxfile)\.py$",
    re.I,
)
MAX_FILES_OF_A_KIND = 40
PROJECT_FILES = ("setup.py", "pyproject.toml", "setup.cfg")


class Layout:
    def __init__(self, tree: Tree, cloned: Iterable[str] = ()) -> None:
        """Lay out the repo. A folder that is `cloned` from another is taken for a submodule."""
        self._tree = tree
        modules = tree.text(".gitmodules") if ".gitmodules" in tree else ""
        paths = re.findall(r"^[ \t]*path[ \t]*=(.*)", modules, re.M)
        declared = [p for path in paths if (p := inside("", path.strip()))]
        # git records another repo there, but only the docs can tell where to get it.
        self.without_url = set(tree.unfetched).difference(declared)
        self.submodules = tuple(dict.fromkeys((*declared, *tree.unfetched, *cloned)))
        self.folders = {"."}
        for path in (*tree.files, *(f"{s}/" for s in self.submodules)):
            while (path := posixpath.dirname(path)) and path not in self.folders:
                self.folders.add(path)
        self._borrowed = tuple(f"{path}/" for path in self.submodules if path != ".")
        self._by_lower = {path.lower(): path for path in (*self.folders, *tree.files)}

    def is_vendored(self, path: str) -> bool:
        return path.startswith(self._borrowed) or bool(_VENDORED.search(path))

    def has_code(self, folder: str) -> bool:
        return any(path.startswith(f"{folder}/") for path in self._tree.python_files)

    def is_absent(self, path: str) -> bool:
        """Whether it lies in a submodule that has not been fetched."""
        return path.startswith(self._empty)

    @cached_property
    def _empty(self) -> tuple[str, ...]:
        fetched = {s for path in self._tree.files for s in self._borrowed if path.startswith(s)}
        return tuple(s for s in self._borrowed if s not in fetched)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in (*self.folders, *self._tree.files):
            paths.setdefault(path.rpartition("/")[2], []).append(path)
        return paths

    def ending(self, tail: str) -> str | None:
        """The one file or folder whose path ends in `tail`. The authors' own come first."""
        named = self._by_name.get(tail.rpartition("/")[2], [])[:200]
        paths = [p for p in named if f"/{p}".endswith(f"/{tail}")]
        if own := [p for p in paths if not self.is_vendored(p)]:
            paths = own
        else:  # a vendored project, but not what lies inside one
            paths = [p for p in paths if p not in self._tree and self.is_project(p)]
        return paths[0] if len(paths) == 1 else None

    def named(self, pattern: str) -> list[str]:
        """The files of the authors' own whose name matches, where `*` stands for anything."""
        names = fnmatch.filter(self._scripts, pattern) if "*" in pattern else [pattern]
        paths = (path for name in names for path in self._by_name.get(name, ()))
        return nearest([p for p in paths if p in self._tree and not self.is_vendored(p)])

    @cached_property
    def _scripts(self) -> list[str]:
        return [name for name in self._by_name if name.endswith((".py", ".sh"))]

    def is_side(self, path: str) -> bool:
        """Whether the repo's main code runs without this file."""
        return self.is_vendored(path) or bool(_SIDE.search(path))

    def is_project(self, folder: str) -> bool:
        """Whether pip could install it, now or once its submodule is fetched."""
        if any((inside(folder, name) or "") in self._tree for name in PROJECT_FILES[:2]):
            return True
        return f"{folder}/".startswith(self._borrowed)

    def find(self, base: str, written: str) -> str | None:
        """The file or folder at `written`, in any letter case, as Windows and macOS allow."""
        path = inside(base, written)
        if path is None or path in self._tree or path in self.folders:
            return path
        if f"{path}/".startswith(self._borrowed):
            return self._by_lower.get(path.lower(), path)
        return self._by_lower.get(path.lower())

    def guess(self, base: str, written: str) -> str | None:
        """Like `find`, but also from the root, or without the folders above the root."""
        parts = written.replace("\\", "/").rstrip("/").split("/")[-20:]
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        found = (self.find(".", tail) for tail in tails)
        return self.find(base, written) or next(filter(None, found), None)


def inside(base: str, written: str) -> str | None:
    """Return `written` relative to the repo, `.` for its root; None if it leads out of it."""
    path = posixpath.normpath(posixpath.join(base, written.replace("\\", "/")))
    outside = path.startswith(("/", "../", "-", "~")) or path == ".." or ":" in path
    return None if outside or not path.isprintable() else path


def folder_of(path: str) -> str:
    return path.rpartition("/")[0] or "."


def name_of(path: str) -> str:
    return path.rpartition("/")[2].lower()


def is_under(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def nearest(paths: list[str], limit: int = MAX_FILES_OF_A_KIND) -> list[str]:
    return sorted(paths, key=lambda p: (p.count("/"), len(p), p))[:limit]
