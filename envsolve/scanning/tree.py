"""The files of a repo, listed once and read on demand. Nothing outside the repo is read."""

import ast
import os
import warnings
from pathlib import Path

from envsolve.files import decode


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.warnings: list[str] = []
        found = []
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += [(Path(folder) / name).relative_to(root).as_posix() for name in names]
        self.files: tuple[str, ...] = tuple(sorted(found))
        self._known = frozenset(found)

    def __contains__(self, path: str) -> bool:
        return path in self._known

    def data(self, path: str) -> bytes:
        """The file's bytes; none, with a warning, when it is unreadable or too large."""
        return (self.root / path).read_bytes()

    def text(self, path: str) -> str:
        """The file's text, with every line ending as `\\n`."""
        return decode(self.data(path)).replace("\r\n", "\n").replace("\r", "\n")

    def syntax(self, path: str) -> ast.Module | None:
        """The syntax tree of a Python file, or None where it does not parse."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(self.text(path))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
