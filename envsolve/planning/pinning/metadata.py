"""What a release declares, read from its files."""

import re
from collections.abc import Iterable
from contextlib import suppress
from email import message_from_string
from email.message import Message
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from envsolve.index import archives
from envsolve.index.downloads import download
from envsolve.index.listings import Link
from envsolve.index.releases import Releases
from envsolve.model.files import text_of
from envsolve.model.plan import Plan
from envsolve.model.requirements import name_of, spec_of, with_spec
from envsolve.scanning.dependencies import read_package
from envsolve.scanning.source import locate
from envsolve.scanning.tree import Tree
from envsolve.solver.packages.requirements import applies, to_line

_EXTRA = re.compile(r'extra == "(.+?)"')


class Declared(NamedTuple):
    requires: list[str]  # as it is written, which may be malformed
    extras: list[str]
    python: str
    root: Path | None = None  # where an sdist is unpacked


def declared_by(link: Link, releases: Releases) -> Declared:
    """Raises one of `archives.UNREADABLE`."""
    if link.filename.endswith(".whl"):
        return _parsed(archives.metadata_of(link, releases.client))
    archive = download(link.url, link.sha256, releases.pip)
    root = locate(archive, archive.parent)[0]
    found = _parsed(message_from_string(text_of(root / "PKG-INFO")))._replace(root=root)
    eggs = [egg for depth in ("", "*/") for egg in sorted(root.glob(f"{depth}*.egg-info"))]
    if found.requires:
        return found
    if eggs:
        requires = PathDistribution(eggs[0]).requires or []
    else:  # made by distutils, or by hand
        needs = read_package(Tree(root), ".")[1]
        requires = [to_line(need) + (need.marker and f"; {need.marker}") for need in needs]
    extras = _EXTRA.findall(" ".join(requires))
    return found._replace(requires=requires, extras=sorted({*found.extras, *extras}))


def for_uv(line: str, plan: Plan, releases: Releases) -> tuple[list[str], list[str]] | None:
    """Return what `name==version` requires, in well-formed lines, and its extras."""
    with suppress(*archives.UNREADABLE):
        if release := releases.best(name_of(line), spec_of(line), None):
            found = declared_by(release.link, releases)
            return list(_well_formed(found.requires, plan)), found.extras
    return None


def parsed(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def holds(need: Requirement, extra: str, plan: Plan) -> bool:
    """Tell whether a requirement's marker holds for the plan, with that extra asked for."""
    marker = str(need.marker or "").replace(" === ", " == ")  # as old releases meant it
    return applies(marker, plan.platform, plan.python, extra)


def _well_formed(lines: Iterable[str], plan: Plan) -> Iterable[str]:
    """Yield those that hold, with no marker but an extra's, as uv reads fewer than were written.

    A limit that cannot be read, such as gym's `opencv-python>=3.`, is left off.
    """
    for line in lines:
        need = parsed(line) or parsed(with_spec(line, "") + "".join(line.partition(";")[1:]))
        extras = ["", *_EXTRA.findall(str(need and need.marker))]
        if need and (served := [extra for extra in extras if holds(need, extra, plan)]):
            need.marker = None
            marker = " or ".join(f'extra == "{extra}"' for extra in served)
            yield f"{need} ; {marker}" if served[0] else str(need)


def _parsed(fields: Message) -> Declared:
    requires, extras = fields.get_all("Requires-Dist", []), fields.get_all("Provides-Extra", [])
    return Declared(requires, extras, fields["Requires-Python"] or "")
