"""Which commit holds a checkout as its authors left it, and when they wrote each line."""

import datetime
import re
from pathlib import Path

from envsolve.index.git import capture

_SECONDS = 60
_RECENT = 365 * 86_400


def _query(root: Path, *arguments: str) -> str:
    done = capture(root, *arguments, protocols="none", seconds=_SECONDS)
    return done.stdout if done.code == 0 else ""


def authors_commit(root: Path, last_day: datetime.date, seen: int) -> str:
    """The last commit before the time `seen`, less recent ones that only this checkout has.

    `last_day` is when the authors last worked on the repo.
    """
    local = set(_query(root, "rev-list", "HEAD", "--not", "--remotes").split())
    for line in _query(root, "log", "--first-parent", "--format=%H %at %ct", "HEAD").splitlines():
        commit, *times = line.split()
        time = min(map(int, times))
        if day_of(time) <= last_day or time < (seen - _RECENT if commit in local else seen):
            return commit
    return ""


def first_day(root: Path, commit: str) -> datetime.date:
    """The day of the history's start."""
    times = _query(root, "log", "--max-parents=0", "--format=%at", commit).split()
    return day_of(min(map(int, times), default=2**32))


def day_of(seconds: int) -> datetime.date:
    return datetime.datetime.fromtimestamp(min(seconds, 2**32), datetime.timezone.utc).date()


def files(root: Path, commit: str) -> set[str]:
    """The commit's files and submodules under `root`."""
    return set(_query(root, "ls-tree", "-r", "--name-only", "-z", commit).split("\0")[:-1])


def changed_since(root: Path, commit: str) -> set[str]:
    options = ("--name-only", "--no-renames", "--relative", "--no-ext-diff", "-z")
    return set(_query(root, "diff", *options, commit, "--").split("\0")[:-1])


def content(root: Path, commit: str, path: str) -> str:
    return _query(root, "cat-file", "blob", f"{commit}:./{path}")


def line_days(root: Path, commit: str, path: str) -> list[datetime.date]:
    """When each line was written; without a commit, as the file is now.

    Moving a line or changing its spaces does not count.
    """
    options = ("--line-porcelain", "-w", "-M", "--no-textconv")
    blame = _query(root, "blame", *options, *filter(None, [commit]), "--", path)
    return [day_of(int(time)) for time in re.findall(r"(?m)^author-time (\d+)$", blame)]
