"""Which commits are the authors' work on the code.

Each commit is judged by the ones before it alone, so that adding one never changes the others.
"""

import os
import re
from collections.abc import Set
from functools import cache

from envsolve.model import lazy
from envsolve.scanning.git import Commit
from envsolve.scanning.tree import Tree

_CODE = lazy.compile(r".*\.(py|pyx|c|cc|cpp|cu|cuh|h|hpp)")
_DEPENDENCIES = lazy.compile(
    r"(.*/)?([^/]*(requirement|environment|conda)[^/]*\.(txt|ya?ml)|requirements/[^/]*|env\.ya?ml"
    r"|pyproject\.toml|setup\.cfg)",
    re.I,
)
_DAY = 86_400
# Both by whether the commit is by one of the authors so far.
_PAUSE = {True: 120 * _DAY, False: 30 * _DAY}  # after a longer one, the work is over
_RESUMED = {True: 12, False: 30}  # unless a year has this many commits
_MANY_FILES = 10


def to_code(commits: list[Commit], tree: Tree) -> list[Commit]:
    """The commits to code or dependencies, with those files alone."""

    @cache
    def counts(path: str) -> bool:
        """Whether it is code or dependencies, and nothing that the scan skips."""
        if not (_CODE.fullmatch(path) or _DEPENDENCIES.fullmatch(path)):
            return False
        return path in tree or not ("/." in f"/{path}" or os.path.lexists(tree.root / path))

    narrowed = (commit._replace(files=list(filter(counts, commit.files))) for commit in commits)
    return [commit for commit in narrowed if commit.files]


def by_the_authors(commits: list[Commit], published: Set[str], pinned: float) -> list[Commit]:
    """Return the authors' commits, oldest first. `pinned` is when the newest pin was released."""
    accepted = commits[:1]
    authors, files = set(commits[0].names), set(commits[0].files)
    waiting: list[Commit] = []
    for commit in commits[1:]:
        known = not authors.isdisjoint(commit.names)
        local = bool(published) and commit.id not in published
        waiting = [*(c for c in waiting if commit.time - c.time < 365 * _DAY), commit]
        soon = commit.time - accepted[-1].time <= _PAUSE[known] and not local
        new = set(filter(_CODE.fullmatch, commit.files)) - files
        release = len(new) >= (_MANY_FILES if known else max(_MANY_FILES, len(files)))
        # Whoever published a move to packages that did not exist before has taken the work over.
        ported = commit.id in published and accepted[-1].time < pinned
        update = (known or ported) and any(map(_DEPENDENCIES.fullmatch, commit.files))
        if soon or (not local and (release or update)) or len(waiting) >= _RESUMED[known]:
            accepted.append(commit)
            authors.update(name for other in waiting for name in other.names)
            files.update(file for other in waiting for file in other.files)
            waiting = []
    return accepted
