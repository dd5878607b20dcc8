"""What the repo needs from places other than PyPI: conda packages, and its own indexes."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from envsolve.kb import Knowledge
from envsolve.project import Index, Project
from envsolve.values import Origin


def conda_specs(
    project: Project, sources: frozenset[Origin], extra: Iterable[str]
) -> tuple[tuple[str, ...], list[str]]:
    """Match specs for conda-forge, and warnings.

    The repo's versions are left off: they were solved against another channel's libraries.
    """
    listed = (need.name for need in project.needs.conda_packages if not need.optional)
    names = tuple(sorted({*listed, *project.builds.conda_packages, *extra}))
    if names and "conda-forge" not in sources:
        return (), [f"Install {', '.join(names)} yourself: --sources lacks `conda-forge`."]
    return names, []


def indexes(
    project: Project, kb: Knowledge, sources: frozenset[Origin]
) -> tuple[tuple[Index, ...], list[str]]:
    """The repo's indexes that are used, and a warning that shows each."""
    replaced = {host for entry in kb.replaced_indexes for host in entry.names}
    named = {i.url: i for i in project.needs.indexes if urlsplit(i.url).hostname not in replaced}
    used = "vendor" in sources
    fate = (
        "Setup will install from it; leave `vendor` out of --sources to prevent that."
        if used
        else "It is not used, as --sources lacks `vendor`."
    )
    warnings = [f"{i.evidence} names the package index {i.url}. {fate}" for i in named.values()]
    return tuple(named.values()) if used else (), warnings
