"""What the repo wants from places other than PyPI: conda packages, and its own indexes."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from envsolve.project import Index, Project
from envsolve.values import Origin

# Pages of wheels for one torch: the plan names the ones for its own.
REPLACED = (
    "download.pytorch.org",
    "data.pyg.org",
    "pytorch-geometric.com",
    "download.openmmlab.com",
    "dl.fbaipublicfiles.com",
    "nvidia-kaolin.s3.us-east-2.amazonaws.com",
    "pypi.org",
    "pypi.python.org",
)


def conda_specs(
    project: Project, sources: frozenset[Origin], extra: Iterable[str]
) -> tuple[tuple[str, ...], list[str]]:
    """Match specs for conda-forge, and warnings.

    The repo's versions are left off: they were solved against another channel's libraries.
    """
    asked = (ask.name for ask in project.needs.conda_packages if not ask.optional)
    names = tuple(sorted({*asked, *project.builds.conda_packages, *extra}))
    if names and "conda-forge" not in sources:
        return (), [f"Install {', '.join(names)} yourself: --sources lacks `conda-forge`."]
    return names, []


def indexes(project: Project, sources: frozenset[Origin]) -> tuple[tuple[Index, ...], list[str]]:
    """The repo's indexes that are used, and a warning that shows each."""
    named = {i.url: i for i in project.needs.indexes if urlsplit(i.url).hostname not in REPLACED}
    used = "vendor" in sources
    fate = (
        "Setup will install from it; leave `vendor` out of --sources to prevent that."
        if used
        else "It is not used, as --sources lacks `vendor`."
    )
    warnings = [f"{i.evidence} names the package index {i.url}. {fate}" for i in named.values()]
    return tuple(named.values()) if used else (), warnings
