"""The files of a repo, listed once and read on demand. Nothing outside the repo is read."""

import ast
from functools import cache, cached_property, lru_cache
from pathlib import Path

from envsolve.model.files import decode
from envsolve.probe import notebook
from envsolve.scanning import dialects, git
from envsolve.scanning.imports import imports_in
from envsolve.scanning.listing import Listing
from envsolve.scanning.originals import Originals, generated_modules
from envsolve.scanning.words import WordIndex

MAX_FILE_BYTES = 2_000_000
MAX_BULKY_BYTES = 100_000_000  # most of a notebook is pictures, and most of a lock is hashes
MAX_SYNTAX_CHARS = 400_000  # a syntax tree takes some hundred times the memory of its text
_TEXT_CACHE_CHARS = 16_000_000
_SYNTAX_CACHE_FILES = 24


class Tree:
    def __init__(self, root: Path, also: str = "") -> None:
        """List the files in `root`, and the file `also` whatever it is called."""
        listing = Listing(root)
        self.root = root
        self._originals = Originals(root)
        self.warnings: list[str] = listing.warnings
        listed = frozenset(listing.files) - generated_modules(root, listing.files)
        self._known = listed | {also} if also else listed
        self.files: tuple[str, ...] = tuple(sorted(self._known))
        self.python_files = [path for path in self.files if path.endswith(".py")]
        self.gitignores = listing.gitignores
        self.unfetched = tuple(listing.unfetched)
        self.is_untracked = listing.is_untracked
        self.is_in_git = cache(self._is_in_git)
        self.imports = cache(lambda path: imports_in(self.text(path)))
        self._texts: dict[str, str] = {}
        self._cached_chars = 0
        self.syntax = lru_cache(_SYNTAX_CACHE_FILES)(self._parse)

    def __contains__(self, path: str) -> bool:
        return path in self._known

    def data(self, path: str) -> bytes:
        """The file's bytes; none, with a warning, when it is unlisted, unreadable or too large."""
        problem = "it is not a source or text file of the repo"
        if path in self._known:
            try:
                file = self.root / path
                bulky = path.endswith((notebook.SUFFIX, ".lock")) or file.name.startswith("pylock.")
                limit = MAX_BULKY_BYTES if bulky else MAX_FILE_BYTES
                if file.stat().st_size <= limit:
                    return self._originals.of(path, file.read_bytes())
                problem = f"it is larger than {limit // 1_000_000} MB"
            except OSError as error:
                problem = str(error.strerror)
        self.warnings.append(f"{path} was not read: {problem}")
        return b""

    def text(self, path: str) -> str:
        """Return the file's text. A notebook is given as a Python script."""
        if (text := self._texts.get(path)) is None:
            text = text_of(self.data(path))
            if path.endswith(notebook.SUFFIX):
                try:
                    text = notebook.as_script(text)
                except ValueError as error:
                    self.warnings.append(f"{path} was not read: {error}")
                    text = ""
            if self._cached_chars + len(text) <= _TEXT_CACHE_CHARS:
                self._cached_chars += len(text)
                self._texts[path] = text
        return text

    @cached_property
    def python_words(self) -> WordIndex:
        return WordIndex(self.python_files, self.text)

    @cached_property
    def readme(self) -> str:
        """The text of the README in the root; empty if there is none."""
        paths = {path.lower(): path for path in self.files if "/" not in path}
        for name in ("readme.md", "readme.rst", "readme.markdown", "readme.txt", "readme"):
            if name in paths:
                return self.text(paths[name])
        return ""

    def _is_in_git(self, path: str) -> bool:
        """Whether git holds this very text."""
        here = self.data(path).decode(errors="replace")  # as git's answer is decoded
        return text_of(git.staged(self.root / path).encode()) == text_of(here.encode())

    def _parse(self, path: str) -> ast.Module | None:
        """Return the syntax tree of a Python file, or None where it does not parse."""
        text = self.text(path)
        if len(text) > MAX_SYNTAX_CHARS:
            limit = f"{MAX_SYNTAX_CHARS:,} characters"
            self.warnings.append(f"{path} was not parsed: it is over {limit}")
            return None
        return parse_python(text)


def text_of(data: bytes) -> str:
    """A file's text, with every line ending as `\\n`."""
    return decode(data).replace("\r\n", "\n").replace("\r", "\n")


def parse_python(text: str) -> ast.Module | None:
    syntax = dialects.parse(text)
    return None if isinstance(syntax, int) else syntax
