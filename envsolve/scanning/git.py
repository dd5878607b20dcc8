"""Asking git about a checkout."""

from pathlib import Path
from typing import NamedTuple

from envsolve.index.git import capture

_QUERY_SECONDS = 20
_MAX_COMMITS = 1_000


class Commit(NamedTuple):
    id: str
    time: int  # when it was written: a rebase keeps that
    names: list[str]  # its author's name and address
    files: list[str]


def _query(folder: Path, *arguments: str) -> str:
    """Return git's answer; nothing outside a checkout, or where git is not installed."""
    done = capture(folder, *arguments, protocols="none", seconds=_QUERY_SECONDS)
    return done.stdout if done.code == 0 else ""


def tracked(folder: Path) -> list[str]:
    """The files under `folder` that git tracks, relative to it."""
    return _query(folder, "ls-files", "-z").split("\0")[:-1]


def staged(file: Path) -> str:
    """The file as git's index has it."""
    return _query(file.parent, "cat-file", "blob", f":./{file.name}")


def commits(folder: Path) -> list[Commit]:
    """The latest commits that changed something under `folder`, oldest first."""
    log = _query(
        folder,
        *("log", f"--max-count={_MAX_COMMITS}", "--no-merges", "--no-renames", "--relative"),
        *("--no-show-signature", "--root", "--name-only", "-z"),
        *("--format=%x01%H%x02%at%x02%ct%x02%an%x02%ae", "HEAD", "--", "."),
    )
    found = []
    for record in log.split("\x01"):
        head, *files = record.split("\0")
        match head.split("\x02"):
            case [id, written, committed, *names] if written.isdecimal() and committed.isdecimal():
                paths = [file.lstrip("\n") for file in files if file]
                found.append(Commit(id, min(int(written), int(committed)), names, paths))
    found.reverse()  # within one second too
    return sorted(found, key=lambda commit: commit.time)


def published(folder: Path) -> set[str]:
    """The latest commits that a remote has."""
    return set(_query(folder, "rev-list", "--max-count=50000", "--remotes").split())


def is_shallow(folder: Path) -> bool:
    return _query(folder, "rev-parse", "--is-shallow-repository").strip() == "true"
