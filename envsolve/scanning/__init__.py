"""Reading a repo, without running any of it."""

import contextlib
import gc
import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve.model.project import Project
from envsolve.model.request import Request
from envsolve.probe import notebook
from envsolve.scanning.assertions import asserted_limits
from envsolve.scanning.builds import read_builds
from envsolve.scanning.changed_uses import read_changed_uses
from envsolve.scanning.dating import date_of
from envsolve.scanning.dependencies import read_needs
from envsolve.scanning.dependencies.layout import is_under
from envsolve.scanning.ignored import without_ignored
from envsolve.scanning.old_calls import read_old_calls
from envsolve.scanning.reach import extras
from envsolve.scanning.reach.modules import Modules
from envsolve.scanning.reach.selection import Selector
from envsolve.scanning.source import is_remote_or_archive, locate
from envsolve.scanning.tree import Tree

__all__ = ["is_remote_or_archive", "scan", "select"]


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Syntax trees hold no cycles, and searching them for some would take a third of a scan."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def scan(
    source: str | os.PathLike[str],
    *,
    workdir: Path | None = None,
    entry: Sequence[str] = (),
    extra: Sequence[str] = (),
    skip: Sequence[str] = (),
) -> Project:
    """What a folder, a dependency file, an sdist or a git URL needs, with evidence.

    An sdist or a URL is first unpacked or cloned under `workdir`, by default the user's cache.
    `entry`, `extra` and `skip` are the values of the flags with those names.
    """
    root, named = locate(source, workdir)
    tree = Tree(root, named)
    needs, locked = read_needs(tree, named)
    date, basis = date_of(tree, needs)  # before the flags have their say
    selector = Selector(Modules(tree, needs), needs, entry, extra, skip)
    entries = selector.reached.entries
    apart = any(is_under(path, home) for path in entries for home in needs.subprojects)
    brought = [name for name in extras.brought(selector.reached, needs) if name not in skip]
    if extra or brought or apart or any(path.endswith(notebook.SUFFIX) for path in entries):
        homes = [home for home in needs.subprojects if home in map(posixpath.normpath, extra)]
        needs, locked = read_needs(
            tree, named, (*entries, *(f"{home}/" for home in homes)), (*extra, *brought)
        )
        selector = Selector(Modules(tree, needs), needs, entry, extra, skip, homes)
    needs, builds, reach = selector.finish(read_builds(tree, needs, selector.choose))
    needs = without_ignored(tree, needs)
    needs = replace(
        needs,
        constraints=(*needs.constraints, *asserted_limits(tree)),
        warnings=tuple(dict.fromkeys([*tree.warnings, *needs.warnings])),
    )
    return Project(
        root=str(root),
        named_file=named,
        date=date,
        date_basis=basis,
        needs=needs,
        locked=locked,
        builds=builds,
        reach=reach,
        old_calls=read_old_calls(tree),
        changed_uses=read_changed_uses(tree, reach.files, None if basis else date),
    )


def select(project: Project, request: Request) -> Project:
    """The project as the request's --entry, --extra and --skip have it, if it gives any."""
    flags = (request.entry, request.extra, request.skip)
    if not any(flags) or flags == project.reach.flags:
        return project
    source = Path(project.root, project.named_file)
    return scan(source, entry=request.entry, extra=request.extra, skip=request.skip)
