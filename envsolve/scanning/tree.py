"""The files of a repo, listed once and read on demand. Nothing outside the repo is read."""

import ast
import warnings
from functools import lru_cache
from pathlib import Path

from envsolve.model.files import decode
from envsolve.probe import notebook
from envsolve.scanning import git
from envsolve.scanning.listing import Listing
from envsolve.scanning.originals import Originals

MAX_FILE_BYTES = 2_000_000
MAX_NOTEBOOK_BYTES = 100_000_000  # most of it is pictures
MAX_SYNTAX_CHARS = 400_000  # a syntax tree takes some hundred times the memory of its text
_TEXT_CACHE_CHARS = 16_000_000
_SYNTAX_CACHE_FILES = 24


class Tree:
    def __init__(self, root: Path, also: str = "") -> None:
        """`also` is a file that the user named: it is listed whatever it is called."""
        listing = Listing(root)
        self.root = root
        self._originals = Originals(root)
        self.warnings: list[str] = listing.warnings
        self._known = frozenset([*listing.files, also] if also else listing.files)
        self.files: tuple[str, ...] = tuple(sorted(self._known))
        self.unfetched = tuple(listing.unfetched)
        self.is_untracked = listing.is_untracked
        self._in_git: dict[str, bool] = {}
        self._texts: dict[str, str] = {}
        self._cached_chars = 0
        self._syntax = lru_cache(_SYNTAX_CACHE_FILES)(self._parse)

    def __contains__(self, path: str) -> bool:
        return path in self._known

    def data(self, path: str) -> bytes:
        """The file's bytes; none, with a warning, when it is unlisted, unreadable or too large."""
        problem = "it is not a source or text file of the repo"
        if path in self._known:
            try:
                file = self.root / path
                limit = MAX_NOTEBOOK_BYTES if path.endswith(notebook.SUFFIX) else MAX_FILE_BYTES
                if file.stat().st_size <= limit:
                    return self._originals.of(path, file.read_bytes())
                problem = f"it is larger than {limit // 1_000_000} MB"
            except OSError as error:
                problem = str(error.strerror)
        self.warnings.append(f"{path} was not read: {problem}")
        return b""

    def text(self, path: str) -> str:
        """A notebook's is that of a Python script."""
        if (text := self._texts.get(path)) is None:
            text = text_of(self.data(path))
            if path.endswith(notebook.SUFFIX):
                text = self._as_script(path, text)
            if self._cached_chars + len(text) <= _TEXT_CACHE_CHARS:
                self._cached_chars += len(text)
                self._texts[path] = text
        return text

    def is_in_git(self, path: str) -> bool:
        """Whether git holds this very text."""
        if path not in self._in_git:
            self._in_git[path] = text_of(git.staged(self.root / path)) == self.text(path)
        return self._in_git[path]

    def _as_script(self, path: str, text: str) -> str:
        try:
            return notebook.as_script(text)
        except ValueError as error:
            self.warnings.append(f"{path} was not read: {error}")
            return ""

    def syntax(self, path: str) -> ast.Module | None:
        """The syntax tree of a Python file, or None where it does not parse."""
        return self._syntax(path)

    def _parse(self, path: str) -> ast.Module | None:
        text = self.text(path)
        if len(text) > MAX_SYNTAX_CHARS:
            self.warnings.append(
                f"{path} was not parsed: it is over {MAX_SYNTAX_CHARS:,} characters"
            )
            return None
        return parse_python(text)


def text_of(data: bytes) -> str:
    """A file's text, with every line ending as `\\n`."""
    return decode(data).replace("\r\n", "\n").replace("\r", "\n")


def parse_python(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
