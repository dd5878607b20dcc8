"""When a repo's code and dependencies were written, whatever its users did to it since."""

import calendar
import contextlib
import datetime
from typing import NamedTuple

from envsolve.model.project import Needs
from envsolve.model.project.compat import FILE_TIMES
from envsolve.scanning import git
from envsolve.scanning.dating import contents, history
from envsolve.scanning.tree import Tree

# The days that hatchling and flit stamp on every file of an sdist; poetry uses 1970.
_FIXED_DAYS = (datetime.date(2020, 2, 2), datetime.date(2016, 1, 1))
_DAY_SECONDS = 86_400
_SAMPLED_FILES = 200
_OWN_HISTORY = 20  # so many commits on top of copied files are a project's own work
# One commit that is this much later than all that its files tell is taken for a copy.
_SUSPECT = datetime.timedelta(days=730)


class Dated(NamedTuple):
    date: datetime.date | None
    basis: str = ""  # what it was estimated from, where no history tells


def date_of(tree: Tree, needs: Needs) -> Dated:
    root = tree.root
    if (root / "PKG-INFO").is_file() and not (root / ".git").exists():
        return Dated(_day((root / "PKG-INFO").stat().st_mtime))  # the last file of an sdist
    commits = history.to_code(git.commits(root), tree)
    written, stamped = _file_times(tree)
    # A checkout is younger than its commits. Older files were put under git after they were had.
    if not commits or (written <= commits[0].time + 1 and (stamped or len(commits) < _OWN_HISTORY)):
        return _estimated(tree, needs, _day(written) if stamped else None)
    pinned = calendar.timegm(contents.newest_pin(needs).timetuple())
    authors = history.by_the_authors(commits, git.published(root), pinned)
    last = _day(authors[-1].time)
    if len(authors) == 1 and last:
        estimate = _estimated(tree, needs, None)
        limit = last if git.is_shallow(root) else last - _SUSPECT
        if estimate.date and estimate.date < limit:
            return estimate
    return Dated(last)


def _estimated(tree: Tree, needs: Needs, stamp: datetime.date | None) -> Dated:
    """Date the repo by its contents, or by a ZIP's `stamp`, the day of its last commit."""
    date, basis = contents.estimate(tree, needs)
    if stamp and not (date and date < stamp):
        return Dated(stamp, FILE_TIMES)
    return Dated(date, basis)


def _file_times(tree: Tree) -> tuple[float, bool]:
    """Return when the unedited files were written, and whether an archive kept that time."""
    paths = tree.files[:: len(tree.files) // _SAMPLED_FILES + 1]
    times = []
    for path in paths:
        with contextlib.suppress(OSError):
            status = (tree.root / path).stat()
            if _day(status.st_mtime):
                times.append((status.st_mtime, status.st_ctime))
    written, arrived = sorted(times)[len(times) // 4] if times else (float("inf"), 0)
    return written, arrived - written > _DAY_SECONDS


def _day(seconds: float) -> datetime.date | None:
    moment = datetime.datetime.fromtimestamp(min(max(seconds, 0), 2**32), datetime.timezone.utc)
    return moment.date() if moment.year > 2000 and moment.date() not in _FIXED_DAYS else None
