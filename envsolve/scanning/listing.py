"""Which files of a repo are worth reading: not its data, environments or build output."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from envsolve.model import lazy
from envsolve.model.errors import InputError
from envsolve.model.files import decode
from envsolve.scanning import git

MAX_FILES = 100_000
MAX_DEPTH = 40
MAX_IGNORE_BYTES = 100_000
# A folder with no code is data once it shows this many files, or this many entries beneath it.
DATA_FILES = 1_000
DATA_ENTRIES, DATA_FOLDERS = 5_000, 8

_CODE = lazy.compile(
    r".*\.(py|pyx|px[di]|i|c|cc|cpp|cxx|c\+\+|cu|cuh|h|hh|hpp|hxx|inl|inc|tpp|ipp|cmake|mk)"
    r"|cmakelists\.txt|(gnu)?makefile([._-].*)?",
    re.I | re.S,
)
_TEXT = lazy.compile(
    r".*\.(txt|in|pip|ya?ml|toml|cfg|md|markdown|rst|html?|sh|bash|bat|cmd|ps1|ipynb)"
    r"|.*dockerfile.*|containerfile|readme|install|requirements?|pipfile|pkg-info"
    r"|(uv|poetry|pixi|pdm|pipfile)\.lock|\.gitmodules|\.python-version",
    re.I | re.S,
)
# Untracked, these are the user's own, and where logins are kept.
_SCRIPT = lazy.compile(r".*\.(sh|bash|bat|cmd|ps1)|.*dockerfile.*|containerfile", re.I | re.S)
_SKIPPED = {"node_modules", "__pycache__", "site-packages", "CMakeFiles", "__MACOSX"}
_BUILD_OUTPUT = lazy.compile(
    r"(^|/)build/(lib|(lib|temp|bdist|scripts)[.-][^/]*)$|\.(egg|dist-info)$"
)
_NOT_SOURCE = {"envsolve.json", "conda-meta", "pyvenv.cfg"}  # marks the folder that holds it

Ignore = tuple[str, Callable[[str], bool | None]]  # a .gitignore's folder, and its verdict


class Listing:
    """One walk over a repo. Links to folders are not followed, so a loop costs nothing."""

    def __init__(self, root: Path) -> None:
        self.files: list[str] = []
        self.warnings: list[str] = []
        self.unfetched: list[str] = []  # empty folders where git records another repo
        self.gitignores: dict[str, list[str]] = {}  # the lines of each, by its path
        self._root = root
        self._sdist = (root / "PKG-INFO").is_file()  # all that an sdist holds was meant to ship
        self._tracked: dict[str, set[str]] = {}
        self._checkouts = [""]
        self._entries = self._code_files = 0
        self._walk("", "", ())

    def is_untracked(self, path: str) -> bool:
        """Whether git tracks other files of its checkout, and not this one."""
        checkout = max((top for top in self._checkouts if path.startswith(top)), key=len)
        return not self._is_tracked(path, checkout) and bool(self._tracked[checkout])

    def _walk(self, folder: str, checkout: str, ignores: tuple[Ignore, ...]) -> None:
        """List `folder`. It and its `checkout` are empty for the root, or end with a slash."""
        entries_before, code_before = self._entries, self._code_files
        entries = self._read(folder)
        if folder and not _NOT_SOURCE.isdisjoint(entries):
            return
        if folder and not entries and self._is_tracked(folder[:-1], checkout):
            self.unfetched.append(folder[:-1])
        if ".git" in entries:
            checkout, ignores = folder, ()
            self._checkouts.append(folder)
        if ".gitignore" in entries:
            ignores = (*self._gitignore(folder, entries[".gitignore"]), *ignores)
        children = []
        for name, entry in sorted(entries.items()):
            path = folder + name
            if entry.is_dir(follow_symlinks=False):
                if not self._skipped(path, name):
                    children.append(path + "/")
            elif self._is_wanted(entry) and not self._ignored(path, checkout, ignores):
                self._add(path)
        for visited, child in enumerate(children):
            barren = self._code_files == code_before and visited >= DATA_FOLDERS
            if folder and barren and self._entries - entries_before > DATA_ENTRIES:
                return
            if child.count("/") > MAX_DEPTH:
                self.warnings.append(f"{child} is over {MAX_DEPTH} folders deep and was not read")
            elif not self._ignored(child, checkout, ignores):
                self._walk(child, checkout, ignores)

    def _read(self, folder: str) -> dict[str, os.DirEntry[str]]:
        """The folder's entries by name; none for a data folder."""
        entries = {}
        data_files = 0
        try:
            with os.scandir(self._root / folder) as found:
                for entry in found:
                    self._entries += 1
                    entries[entry.name] = entry
                    if entry.is_dir(follow_symlinks=False) or _CODE.fullmatch(entry.name):
                        continue
                    data_files += 1
                    if data_files == DATA_FILES and folder and not self._is_package(folder):
                        return {}
        except OSError as error:
            self.warnings.append(f"{folder or '.'} was not read: {error.strerror}")
        return entries

    def _is_package(self, folder: str) -> bool:
        marks = ("setup.py", "__init__.py", "pyproject.toml", "CMakeLists.txt")
        return any(os.path.exists(self._root / folder / mark) for mark in marks)

    def _skipped(self, path: str, name: str) -> bool:
        if name.endswith(".egg-info"):
            return not self._sdist
        return name.startswith(".") or name in _SKIPPED or bool(_BUILD_OUTPUT.search(path))

    def _is_wanted(self, entry: os.DirEntry[str]) -> bool:
        readable = _CODE.fullmatch(entry.name) or _TEXT.fullmatch(entry.name)
        # macOS keeps the attributes of train.py in a binary ._train.py.
        return bool(readable) and not entry.name.startswith("._") and self._is_own_file(entry)

    def _is_own_file(self, entry: os.DirEntry[str]) -> bool:
        if not entry.name.isprintable():
            return False
        if not entry.is_symlink():
            return entry.is_file()
        target = os.path.realpath(entry.path)
        return os.path.isfile(target) and Path(target).is_relative_to(self._root.resolve())

    def _add(self, path: str) -> None:
        if _SCRIPT.fullmatch(path.rpartition("/")[2]) and self.is_untracked(path):
            return
        self.files.append(path)
        self._code_files += bool(_CODE.fullmatch(path.rpartition("/")[2]))
        if len(self.files) > MAX_FILES:
            raise InputError(
                f"{self._root} holds more than {MAX_FILES:,} source and text files",
                "Name the repo's own folder, or move its data elsewhere and link to it.",
            )

    def _gitignore(self, folder: str, entry: os.DirEntry[str]) -> list[Ignore]:
        from pathspec import GitIgnoreSpec

        try:
            if not self._is_own_file(entry) or entry.stat().st_size > MAX_IGNORE_BYTES:
                return []
            lines = decode(Path(entry.path).read_bytes()).splitlines()
            self.gitignores[f"{folder}.gitignore"] = lines
            # Each star is a loop in pathspec's regex, so many of them backtrack without end.
            spec = GitIgnoreSpec.from_lines(line for line in lines if line.count("*") <= 5)
        except (OSError, ValueError, re.error) as error:
            self.warnings.append(f"{folder}.gitignore was not used: {error}")
            return []
        return [] if self._sdist else [(folder, lambda path: spec.check_file(path).include)]

    def _ignored(self, path: str, checkout: str, ignores: tuple[Ignore, ...]) -> bool:
        if not ignores or self._is_tracked(path, checkout):
            return False
        # An archive holds what was tracked, whatever .gitignore says. A clone in it came later.
        if not self._tracked[checkout] and not os.path.exists(f"{self._root}/{path}.git"):
            return False
        verdicts = (verdict(path[len(folder) :]) for folder, verdict in ignores)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _is_tracked(self, path: str, checkout: str) -> bool:
        if checkout not in self._tracked:
            known = self._tracked[checkout] = set()
            for file in git.tracked(self._root / checkout):
                known.add(checkout + file)
                while file and checkout + file + "/" not in known:  # a submodule is a folder too
                    known.add(checkout + file + "/")
                    file = file.rpartition("/")[0]
        return path in self._tracked[checkout]
