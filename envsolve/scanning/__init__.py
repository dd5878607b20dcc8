"""Reading a repo, without running any of it."""

import os
from pathlib import Path

from msgspec.structs import replace

from envsolve.project import Project
from envsolve.scanning.builds import read_builds
from envsolve.scanning.dependencies import read_needs
from envsolve.scanning.source import date_of, is_remote_or_archive, locate
from envsolve.scanning.tree import Tree

__all__ = ["is_remote_or_archive", "scan"]


def scan(source: str | os.PathLike[str], *, workdir: Path | None = None) -> Project:
    """What a folder, a dependency file, an sdist or a git URL needs, with evidence.

    An sdist or a URL is first unpacked or cloned under `workdir`, by default the user's cache.
    """
    root, named = locate(source, workdir)
    tree = Tree(root, named)
    needs = read_needs(tree, named)
    builds = read_builds(tree, needs)
    built = {module.partition(".")[0] for e in builds.extensions for module in e.modules}
    needs = replace(
        needs,
        unknown_imports=tuple(m for m in needs.unknown_imports if m not in built),
        warnings=tuple(dict.fromkeys([*tree.warnings, *needs.warnings])),
    )
    return Project(root=str(root), named_file=named, date=date_of(root), needs=needs, builds=builds)
