"""A repo's age, from what it pins, what its code uses and what it says of itself."""

import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

from envsolve.kb import Knowledge
from envsolve.model.files import decode
from envsolve.model.project import Needs
from envsolve.model.versions import minor, named_versions
from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.layout import Layout
from envsolve.scanning.tree import Tree

_LAG = datetime.timedelta(days=180)  # from a paper, or the release of a package, to code's last use
_SOURCE = (".py", ".cu", ".cpp", ".h")
_MAX_FILES = 1_000
_MAX_LICENCE_BYTES = 100_000


class _Clue(NamedTuple):
    earliest: datetime.date
    text: str
    likely: datetime.date | None = None  # None where it only says that the repo is not older


def estimate(tree: Tree, needs: Needs) -> tuple[datetime.date | None, str]:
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


def newest_pin(needs: Needs) -> datetime.date:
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
                yield _Clue(date, f"its licence of {date.year}", date + 2 * _LAG)


def _signs(tree: Tree, kb: Knowledge) -> Iterator[tuple[_Clue, bool]]:
    """Each sign that the code shows, and whether it works since its date, or until it."""
    layout = Layout(tree)
    paths = [p for p in tree.files if p.endswith(_SOURCE) and not layout.is_vendored(p)]
    code = "\n".join(tree.text(path) for path in paths[:_MAX_FILES])
    for sign in kb.signs:
        date = _released(kb, sign.package, sign.since or sign.until)
        if date and sign.text in code:
            yield _Clue(date, f"its use of {sign.text.strip('()=.')}"), bool(sign.since)
