"""Recording what one build read and made, for `staleness` to judge.

The tracer, the compilers' cache and the build's own Python each add lines to the build's notes.
"""

import functools
import importlib.util
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from envsolve.probe import products, staleness
from envsolve.probe.files import read_lines, stamp_of, write_atomic
from envsolve.probe.staleness import FLAGS, NATIVE

# These differ from shell to shell, and say nothing of what is to be built.
_PASSING = re.compile(
    r"_|(OLD)?PWD|SHLVL|HOME|USER|LOGNAME|HOSTNAME|SHELL|TERM|DISPLAY|LANG|LC_\w+|TE?MP(DIR)?"
    r"|MAKE\w*|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS|(ENVSOLVE|SLURM|SSH|XDG|PIP|UV)_\w+"
)
_SCRIPT = re.compile(
    r"(?i)makefile|CMakeLists\.txt$|^configure$|\.(mk|cmake|sh|bash)$|^setup.*\.py$"
)
_MOST_ABSENT = 10  # under one missing folder. With more, the folder stands for them all
_IN_SCRIPT = re.compile(rb"""(?:\$(?:ENV)?[({]?|\bENV\{|\bifn?def\s+)([A-Za-z_]\w*)""")
_IN_PYTHON = re.compile(rb"""["']([A-Z][A-Z\d_]+)["']""")


class Inputs:
    """`settings` is a digest of all else that the build depends on."""

    def __init__(
        self, file: Path, name: str, root: Path, settings: str, variables: Mapping[str, str]
    ) -> None:
        self.file, self.notes = file, file.parent / "notes" / file.stem
        self._root, self._settings, self._variables = root, settings, variables
        self.record = staleness.read(file)
        self.record.update(name=name, root=str(root))
        self._began = 0

    def why_stale(self, *, exact: bool) -> str:
        if not self.file.exists():
            return "it is not built yet"
        why = staleness.why_stale(self.record, self._variables, exact=exact)
        if not why and self.record.get("settings") != self._settings:
            return "the packages or paths that it was built with have changed"
        return why

    def is_told_by_dates(self) -> bool:
        """Whether a tool that compares dates would see each change: files with later ones."""
        record, built = dict(self.record), staleness.times(str(self.file))[1:2]
        older = (path for path in record["files"] if staleness.times(path)[1:2] <= built)
        record["files"] = {path: record["files"][path] for path in older}
        same = record.get("settings") == self._settings
        return same and not staleness.why_stale(record, self._variables, exact=True)

    def forget(self) -> None:
        """For a build that starts clean, and so reads all that it needs."""
        self.record.update(files={}, absent={})

    def begin(self) -> None:
        self.record["finished"] = False
        self._save()
        write_atomic(self.notes, b"")
        self._began = self.notes.stat().st_mtime_ns

    def _save(self) -> None:
        write_atomic(self.file, json.dumps(self.record).encode())

    def collect(self, likely: Iterable[Path], *, copies: bool, folders: Sequence[Path]) -> None:
        """Take the checksums as soon as the build has ended.

        `likely` has files that it may have read unseen. `copies`: it installs a copy of Python
        packages. `folders` are those that it ran in, where tools list the files whatever they need.
        """
        notes: dict[str, dict[str, Any]] = {}
        for kind, path, value in reversed(read_lines(self.notes)):
            known = notes.setdefault(kind, {})
            known[path] = known.get(path) if value is None else value
        written = {*notes.get("outside", ()), *notes.get("prefix", ())}
        read = {**dict.fromkeys(map(str, likely)), **notes.get("read", {})}
        read.update((_source_of(path), None) for path in list(read) if path.endswith(".pyc"))
        asked = notes.get("ask", {})
        # A tool that builds only what changed does not read the rest.
        earlier = {*self.record["files"], *(p for v in self.record["absent"].values() for p in v)}
        read.update(dict.fromkeys(earlier - read.keys()))
        files: dict[str, list[Any]] = {}
        rewritten: list[str] = []
        for path, stamp in read.items():
            if path not in written and not path.endswith(".pyc") and os.path.isfile(path):
                files[path] = self._as_read(path, stamp, rewritten)
        absent = {p for p in (*asked, *read) if not asked.get(p) and not os.path.exists(p)}
        absent.update(path for path, there in asked.items() if there is False)
        present = [p for p in asked if asked[p] and (copies or not p.endswith(".py"))]
        self.record.update(
            files=files,
            rewritten=rewritten,
            present=[path for path in present if path not in files],
            absent=_by_first_missing(path for path in absent if "__pycache__" not in path),
            lists=self._lists(notes.get("list", {}), list(files), copies, set(map(str, folders))),
            variables=_variables(notes, files, self._variables),
        )

    def _as_read(self, path: str, stamp: object, rewritten: list[str]) -> list[Any]:
        """A file that was edited after the build read it gets a checksum that nothing has.

        Without the tracer's `stamp`, one that changes in two runs in a row is the build's own.
        """
        times, content = staleness.times(path), staleness.content(path)
        now = stamp_of(os.path.realpath(path)) or [0, 0]
        edited = bool(stamp) and now != stamp
        if not stamp and self._began < now[1] <= self._now():
            rewritten.append(path)
            edited = path not in self.record.get("rewritten", ())
        return [[-1], ""] if edited else [times, content]

    def _now(self) -> int:
        """By the file system's clock, which on a cluster is another machine's."""
        os.utime(self.notes)
        return self.notes.stat().st_mtime_ns

    def _lists(
        self, lists: dict[str, Any], read: list[str], copies: bool, incidental: set[str]
    ) -> dict[str, Any]:
        """Each folder's names, and the endings of the new files that would change the build."""
        suffixes: dict[str, set[str]] = {}
        for path in read:
            suffixes.setdefault(os.path.dirname(path), set()).add(os.path.splitext(path)[1])
        compiled = any(path.endswith(NATIVE) for path in read)
        packages = tuple(p[: -len("__init__.py")] for p in read if p.endswith("__init__.py"))
        found = {}
        for folder, names in lists.items():
            endings = set(NATIVE) if compiled else set()
            if folder not in incidental:
                endings.update(suffixes.get(folder, set()) - {"", ".py"})
            if copies:
                endings.add("__init__.py")
            in_package = os.path.join(folder, "").startswith(packages)
            if copies and in_package and folder not in incidental:
                endings.update(("", ".py"))
            if names is None and os.path.isdir(folder):
                names = os.listdir(folder)
            if endings and names is not None and len(names) <= products.MAX_ENTRIES:
                found[folder] = [names, sorted(endings)]
        return found

    def end(self, changed: set[Path], made: Iterable[Path]) -> None:
        """`changed` has what any build changed in the repo. `made` must stay as it is now."""
        record, names = self.record, set(map(str, changed))
        for path in changed:
            for place in (path, *path.parents):
                names.add(str(place))
                record["lists"].get(str(place.parent), [[]])[0].append(place.name)
        for listed in record["lists"].values():
            listed[0] = sorted(set(listed[0]))

        def is_settled(path: str) -> bool:
            return path in names or (os.path.islink(path) and os.path.realpath(path) in names)

        settled = [path for path in record["files"] if is_settled(path)]
        for path in settled:
            del record["files"][path]
        watched = [*filter(self._matters, map(Path, settled)), *made]
        for file in filter(os.path.isfile, map(str, watched)):
            record["files"][file] = [staleness.times(file), staleness.content(file)]
        record["present"] = [path for path in record["present"] if not is_settled(path)]
        for first, paths in list(record["absent"].items()):
            if first in names or any(part.startswith(".envsolve") for part in Path(first).parts):
                record["absent"][first] = [path for path in paths if not os.path.exists(path)]
        record.update(finished=True, settings=self._settings)
        self._save()
        self.notes.unlink()

    def accept(self, path: Path) -> None:
        """Setup itself has edited a file, in a way that needs no new build."""
        self.record["files"].pop(str(path.resolve()), None)
        self._save()

    def _matters(self, path: Path) -> bool:
        """Whether a file that builds wrote and read is worth watching for an edit."""
        if self._root not in path.parents:
            return False
        return not (products.is_object(path) or products.is_scratch(path, self._root))


def _source_of(compiled: str) -> str:
    try:
        return importlib.util.source_from_cache(compiled)
    except ValueError:
        return compiled


def _by_first_missing(paths: Iterable[str]) -> dict[str, list[str]]:
    """A compiler looks for thousands of headers in each folder, most of them under a few names."""
    found: dict[str, list[str]] = {}
    exists = functools.cache(os.path.exists)
    for path in sorted(paths):
        first, folder = path, os.path.dirname(path)
        while folder != first and not exists(folder):
            first, folder = folder, os.path.dirname(folder)
        found.setdefault(first, []).append(path)
    return {first: some if len(some) <= _MOST_ABSENT else [first] for first, some in found.items()}


def _variables(
    notes: dict[str, dict[str, Any]], files: Iterable[str], given: Mapping[str, str]
) -> dict[str, str]:
    """Those that its Python read, and those that its other scripts name."""
    names = set(notes.get("variable", ()))
    scripts = [(path, _IN_SCRIPT) for path in files if _SCRIPT.search(os.path.basename(path))]
    for path, pattern in (*scripts, *((path, _IN_PYTHON) for path in notes.get("script", ()))):
        if os.path.isfile(path):
            names.update(map(os.fsdecode, pattern.findall(Path(path).read_bytes())))
    names.difference_update(given.get("ENVSOLVE_VARIABLES", "").split())
    return {
        name: staleness.hidden(given[name]) if name in given else ""
        for name in (*FLAGS, *sorted(names))
        if not _PASSING.fullmatch(name)
    }
