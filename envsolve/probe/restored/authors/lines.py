"""Telling the authors' lines from those that were written since, by setup's record of them."""

import marshal
import os
import sys
from zlib import crc32

TYPE_CHECKING = False  # this is imported as Python starts
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Tuple

    Lines = Tuple[List[int], bytes]  # each line's hash, and the number of its era

TODAY = 0
RECORD = "authors.marshal"  # the repo's folder, and the lines of each of its files
_COPIED_LINES = 20  # a file of another name needs so many of the authors' lines to be a copy


def hashes(source: bytes) -> "List[int]":
    """Line endings, a byte order mark and indentation make no difference."""
    return [crc32(line.strip().lstrip(b"\xef\xbb\xbf")) for line in source.splitlines()]


class Authors:
    def __init__(self, folder: str, libraries: "List[str]") -> None:
        """`libraries` are the top modules of the packages whose behaviour is restored."""
        self._record, self._libraries = os.path.join(folder, RECORD), libraries
        self._root = ""
        self._files: Dict[str, bytes] = {}
        self._by_name: Dict[str, List[str]] = {}
        self._eras: Dict[str, bytes] = {}
        self._python = tuple(os.path.join(os.path.realpath(p), "") for p in _python_folders())

    def era(self, path: str, line: int) -> int:
        """The era of a line of the file as it was loaded."""
        if path not in self._eras:
            self.eras(path)
        eras = self._eras[path]
        return eras[line - 1] if 0 < line <= len(eras) else TODAY

    def eras(self, path: str, source: "Optional[bytes]" = None) -> bytes:
        """The era of each line of a file. Empty if none is the authors'."""
        self._eras[path] = b""
        candidates, share = self._candidates(path)
        if candidates:
            try:
                present = hashes(_read(path) if source is None else source)
            except OSError:
                return b""
            original = self._original(path, present, candidates, share)
            self._eras[path] = _aligned(original, present) if original else b""
        return self._eras[path]

    def _candidates(self, path: str) -> "Tuple[List[str], float]":
        """The files that this one may be or be a copy of, and how much of it must be theirs."""
        if not path.endswith(".py"):
            return [], 0
        if not self._root:
            self._load()
        _, installed, below = path.replace(os.sep, "/").rpartition("-packages/")
        if installed:  # as the repo's own packages are, unless they are editable
            named = self._by_name.get(os.path.basename(path), ())
            is_library = below.partition("/")[0] in self._libraries
            return [
                name for name in named if f"/{name}".endswith(f"/{below}") and not is_library
            ], 0.9
        if path.startswith(self._python):
            return [], 0
        real = os.path.realpath(path)
        name = self._name(real)
        if name in self._files:
            return [name], 0
        return [] if real.startswith(self._python) else list(self._files), 0.5

    def _name(self, real: str) -> str:
        """The path from the repo's folder. A wheel's record names only a file that marks that."""
        root = self._root
        if not os.path.isabs(root):
            root = os.path.dirname(real)
            while not os.path.exists(os.path.join(root, self._root)):
                if root == os.path.dirname(root):
                    return ""
                root = os.path.dirname(root)
        try:
            return os.path.relpath(real, root).replace(os.sep, "/")
        except ValueError:  # another drive
            return ""

    def _load(self) -> None:
        self._root, self._files = marshal.loads(_read(self._record))
        for name in self._files:
            self._by_name.setdefault(name.rpartition("/")[2], []).append(name)

    def _original(
        self, path: str, present: "List[int]", candidates: "List[str]", share: float
    ) -> "Optional[Lines]":
        distinct = set(present) - {crc32(b"")}
        best, most = None, -1
        for name in candidates:
            lines: Lines = marshal.loads(self._files[name])
            common = len(distinct.intersection(lines[0]))
            is_namesake = name.rpartition("/")[2] == os.path.basename(path)
            is_copy = common >= share * len(distinct) and (is_namesake or common >= _COPIED_LINES)
            if is_copy and common > most:
                best, most = lines, common
        return best


def _python_folders() -> "List[str]":
    """The standard library, and the environment with its dependencies' sources."""
    own = [os.path.dirname(os.__file__)]
    return [*own, *(os.path.join(sys.prefix, name) for name in ("envsolve", "src", "bin", "lib"))]


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _aligned(original: "Lines", present: "List[int]") -> bytes:
    """A line that was edited or moved keeps its era. One that was added is of today."""
    written, eras = original
    if written == present:
        return eras
    from difflib import SequenceMatcher

    steps = SequenceMatcher(None, written, present).get_opcodes()
    gone = (n for step, start, stop, _, _ in steps if step != "equal" for n in range(start, stop))
    moved = {written[n]: eras[n] for n in gone}
    found = bytearray()
    for step, start, stop, first, last in steps:
        for offset, line in enumerate(present[first:last]):
            in_place = TODAY if step == "insert" else eras[min(start + offset, stop - 1)]
            found.append(in_place if step == "equal" else moved.get(line, in_place))
    return bytes(found)
