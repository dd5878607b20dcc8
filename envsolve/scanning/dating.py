"""When a repo's code and dependencies were written, whatever its users did to it since."""

import calendar
import contextlib
import datetime
import os
import re
from collections.abc import Iterator, Set
from functools import cache
from typing import NamedTuple

from envsolve.kb import Knowledge
from envsolve.model import lazy
from envsolve.model.files import decode
from envsolve.model.project import LICENCE, Needs
from envsolve.model.versions import minor, named_versions
from envsolve.scanning import git
from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.layout import Layout
from envsolve.scanning.git import Commit
from envsolve.scanning.tree import Tree

# The days that hatchling and flit stamp on every file of an sdist; poetry uses 1970.
_FIXED_DAYS = (datetime.date(2020, 2, 2), datetime.date(2016, 1, 1))
_SAMPLED_FILES = 200
_OWN_HISTORY = 20  # so many commits on top of copied files are a project's own work
# One commit that is this much later than all that its files tell is taken for a copy.
_SUSPECT = datetime.timedelta(days=730)

# For the commits.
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

# For the contents.
_LAG = datetime.timedelta(days=180)  # from a paper, or the release of a package, to code's last use
_SOURCE = (".py", ".cu", ".cpp", ".h")
_MAX_FILES = 1_000
_MAX_LICENCE_BYTES = 100_000


class Dated(NamedTuple):
    date: datetime.date | None
    basis: str = ""  # what it was estimated from, where no history tells


def date_of(tree: Tree, needs: Needs) -> Dated:
    root = tree.root
    if (root / "PKG-INFO").is_file() and not (root / ".git").exists():
        return Dated(_day((root / "PKG-INFO").stat().st_mtime))  # the last file of an sdist
    commits = _to_code(git.commits(root), tree)
    written, stamped = _file_times(tree)
    # A checkout is younger than its commits. Older files were put under git after they were had.
    if not commits or (written <= commits[0].time + 1 and (stamped or len(commits) < _OWN_HISTORY)):
        return _estimated(tree, needs, _day(written) if stamped else None)
    pinned = calendar.timegm(_newest_pin(needs).timetuple())
    authors = _by_the_authors(commits, git.published(root), pinned)
    last = _day(authors[-1].time)
    if len(authors) == 1 and last:
        estimate = _estimated(tree, needs, None)
        limit = last if git.is_shallow(root) else last - _SUSPECT
        if estimate.date and estimate.date < limit:
            return estimate
    return Dated(last)


def _estimated(tree: Tree, needs: Needs, stamp: datetime.date | None) -> Dated:
    """Date the repo by its contents, or by a ZIP's `stamp`, the day of its last commit."""
    date, basis = _by_contents(tree, needs)
    if stamp and not (date and date < stamp):
        return Dated(stamp, "the times of its files")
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
    return written, arrived - written > _DAY


def _day(seconds: float) -> datetime.date | None:
    moment = datetime.datetime.fromtimestamp(min(max(seconds, 0), 2**32), datetime.timezone.utc)
    return moment.date() if moment.year > 2000 and moment.date() not in _FIXED_DAYS else None


def _to_code(commits: list[Commit], tree: Tree) -> list[Commit]:
    """The commits to code or dependencies, with those files alone."""

    @cache
    def counts(path: str) -> bool:
        """Whether it is code or dependencies, and nothing that the scan skips."""
        if not (_CODE.fullmatch(path) or _DEPENDENCIES.fullmatch(path)):
            return False
        return path in tree or not ("/." in f"/{path}" or os.path.lexists(tree.root / path))

    narrowed = (commit._replace(files=list(filter(counts, commit.files))) for commit in commits)
    return [commit for commit in narrowed if commit.files]


def _by_the_authors(commits: list[Commit], published: Set[str], pinned: float) -> list[Commit]:
    """Return the authors' commits, oldest first. `pinned` is when the newest pin was released.

    Each is judged by the ones before it alone, so that adding one never changes the others.
    """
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


class _Clue(NamedTuple):
    earliest: datetime.date
    text: str
    likely: datetime.date | None = None  # None where it only says that the repo is not older


def _by_contents(tree: Tree, needs: Needs) -> tuple[datetime.date | None, str]:
    """The date and its reason. None for a repo that may be as new as any torch."""
    kb = Knowledge()
    signs = list(_signs(tree, kb))
    clues = [*_pins(needs, kb), *_years(tree), *(clue for clue, since in signs if since)]
    removed = min((clue for clue, since in signs if not since), default=None)
    likely = max(((clue.likely, clue.text) for clue in clues if clue.likely), default=None)
    if removed and not likely:
        likely = removed.earliest, removed.text
    if not likely:
        return None, ""
    date, text = max([likely, *((clue.earliest + _LAG, clue.text) for clue in clues)])
    return (date, text) if date < max(t.date for t in kb.torches.values()) else (None, "")


def _newest_pin(needs: Needs) -> datetime.date:
    """The day before which the repo's requirements could not have been met."""
    return max((clue.earliest for clue in _pins(needs, Knowledge())), default=datetime.date.min)


def _released(kb: Knowledge, name: str, version: str) -> datetime.date | None:
    releases = kb.release_dates.get(name)
    return releases.dates.get(minor(version)) if releases else None


def _pins(needs: Needs, kb: Knowledge) -> Iterator[_Clue]:
    asked = [(r.name, r.spec) for r in needs.requirements if not r.optional]
    if torch := needs.stated("torch"):
        asked.append(("torch", torch.spec))
    for name, spec in asked:
        least = ",".join(clause for clause in spec.split(",") if clause[:1] in "=>~")
        for version in named_versions(least) if name in kb.release_dates else ():
            date, lag = _released(kb, name, version), _LAG
            if name == "torch" and torch:
                pinned = (r.date for r in kb.torches.values() if torch.admits(r.version))
                date = max(pinned, default=date) if specs.pinned(spec) else date
                lag = datetime.timedelta(days=int(kb.default("torch-lag-days")))
            if date:
                yield _Clue(date, f"{name}{spec}", date + lag if specs.pinned(spec) else None)


def _years(tree: Tree) -> Iterator[_Clue]:
    """Yield the dates of the licence, and of the first paper that the README links or cites."""
    readme = tree.readme
    if arxiv := re.search(r"(?i)arxiv(?:\.org/\w+/|:)([12]\d)(0[1-9]|1[0-2])\.\d{4}", readme):
        date = datetime.date(2000 + int(arxiv[1]), int(arxiv[2]), 1)
        yield _Clue(date, f"its paper of {date:%B %Y}", date + 2 * _LAG)
    if cited := re.search(r"(?i)\byear\s{0,20}= ?[{\"]? ?(20[12]\d)", readme):
        date = datetime.date(int(cited[1]), 1, 1)
        yield _Clue(date, f"its citation of {date.year}", date + 2 * _LAG)
    for name in ("LICENSE", "LICENSE.md", "LICENSE.txt"):
        file = tree.root / name
        if file.is_file() and not file.is_symlink() and file.stat().st_size < _MAX_LICENCE_BYTES:
            text = decode(file.read_bytes())[:1000]
            if year := re.search(r"(?i)copyright\D{1,8}(20[12]\d)\b(?! ?-)", text):
                date = datetime.date(int(year[1]), 1, 1)
                yield _Clue(date, f"{LICENCE}{date.year}", date + 2 * _LAG)


def _signs(tree: Tree, kb: Knowledge) -> Iterator[tuple[_Clue, bool]]:
    """Each sign that the code shows, and whether it works since its date, or until it."""
    layout = Layout(tree)
    paths = [p for p in tree.files if p.endswith(_SOURCE) and not layout.is_vendored(p)]
    code = b"\n".join(tree.text(path).encode() for path in paths[:_MAX_FILES])
    for sign in kb.signs:
        date = _released(kb, sign.package, sign.since or sign.until)
        if date and sign.text.encode() in code:
            yield _Clue(date, f"its use of {sign.text.strip('()=.')}"), bool(sign.since)
