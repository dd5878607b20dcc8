"""The readers of commands that generate code from a repo's sources.

Each says what one command reads and writes. The rest of scanning needs nothing else of a generator.
"""

import glob
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Generation(NamedTuple):
    """One run of a generator. Paths are relative to the repo's root, where setup runs it."""

    way: str  # the tag of its struct in model/plan/builds.py
    arguments: tuple[str, ...]
    sources: tuple[str, ...]  # the first gives the build its name
    outputs: tuple[str, ...]
    requirements: tuple[str, ...] = ()  # from PyPI
    conda_packages: tuple[str, ...] = ()


class WorkingFolder(NamedTuple):
    """The folder of a repo in which a command runs."""

    root: Path
    name: str

    def path(self, word: str) -> str:
        """Return the repo's path for a word. Empty if it holds a variable, or leads outside."""
        if word.startswith("{repo}"):
            path = posixpath.normpath("." + word.removeprefix("{repo}"))
        else:
            path = posixpath.normpath(posixpath.join(self.name, word))
        if set(path) & set("$<{%~`") or posixpath.isabs(path) or path.split("/")[0] == "..":
            return ""
        inside = Path(os.path.realpath(self.root / path)).is_relative_to(self.root.resolve())
        return path if inside else ""

    def files(self, word: str) -> list[str]:
        """Return the repo's files that a word names or matches."""
        found = glob.glob(self.path(word), root_dir=self.root)
        paths = (self.path("{repo}/" + Path(name).as_posix()) for name in found)
        return sorted(path for path in paths if path and (self.root / path).is_file())


def read(words: Sequence[str], folder: WorkingFolder) -> Generation | None:
    """Return what a command generates. None unless it is a generator's, and all of it is known."""
    match words:
        case _:
            return None
