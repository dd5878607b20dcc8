"""What the repo needs from places other than PyPI: conda packages, and its own indexes."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import Library
from envsolve.model import outages
from envsolve.model.project import Index, LeftOut, Project, Requirement
from envsolve.model.request import Request
from envsolve.model.requirements import name_of
from envsolve.model.values import Origin, Platform
from envsolve.solver.packages.pages import names_toolchain
from envsolve.solver.packages.requirements import companion_named, matches


def own_channel(need: Requirement, kb: Knowledge) -> str:
    """Return the channel of a package that no table knows, where the repo tells which it is.

    Either it is the only channel given, or its name is like the package's: aihabitat, habitat-sim.
    """
    if not need.channel or _is_known(need.name, kb) or companion_named(need.name, kb):
        return ""
    general = [pattern for entry in kb.general_channels for pattern in entry.names]
    channels, word = need.channel.split(","), need.name.split("-")[0]
    own = (c for c in channels if not matches(c, general) and (len(channels) == 1 or word in c))
    return next((channel for channel in own if re.fullmatch(r"[\w./-]+", channel)), "")


def conda_only(name: str, kb: Knowledge) -> str:
    """Return its name on conda-forge, if it must come from there."""
    return next((entry.conda for entry in kb.imports if entry.conda and entry.name == name), "")


def _is_known(name: str, kb: Knowledge) -> bool:
    return any(entry.name == name for table in (kb.imports, kb.names) for entry in table)


def from_channels(
    needs: Iterable[Requirement], kb: Knowledge, sources: frozenset[Origin]
) -> tuple[list[str], list[LeftOut]]:
    """Return match specs for packages that only their makers' channel has."""
    specs = {n.name: f"{own_channel(n, kb)}::{n.conda_name or n.name}" for n in needs}
    if sources >= {"vendor", "conda-forge"}:
        return list(specs.values()), []
    why = "it is conda's {}, and --sources lacks `vendor` or `conda-forge`"
    return [], [LeftOut(name, why.format(spec), True, "sources") for name, spec in specs.items()]


def conda_packages(project: Project, kb: Knowledge) -> tuple[list[str], list[LeftOut]]:
    """Return the programs and libraries that the repo asks of conda, under conda-forge's names.

    Their versions are left off: they were solved against another channel's libraries.
    """
    specs, left_out = list(project.builds.conda_packages), []
    for need in project.needs.conda_packages:
        library = next((entry for entry in kb.libraries if need.name in entry.aliases), None)
        if library or not need.optional:
            specs += library.conda if library else [need.name]
        else:
            why = f"{need.evidence} asks conda for it, but the scripts are not known to need it"
            left_out.append(LeftOut(need.name, why))
    return specs, left_out


def system_libraries(
    project: Project, packages: Iterable[str], platform: Platform, kb: Knowledge
) -> Iterator[str]:
    """Yield what the wheels of `packages` link to on Linux, and what the authors get from apt."""
    if platform != "win-64":
        yield from (spec for one in called_for(project, packages, kb) for spec in one.conda)


def called_for(project: Project, packages: Iterable[str], kb: Knowledge) -> Iterator[Library]:
    """Yield the libraries and programs that the repo's code, steps or `packages` need on Linux."""
    steps = (c.text for c in project.needs.commands if c.reason == "system" and not c.optional)
    lines = (text for text in steps if re.search(r"\bapt(-get)?\b.*\binstall\b", text, re.S))
    apt = {word for text in lines for word in text.split()}
    names, programs = set(packages), {use.name for use in project.reach.programs}
    for library in kb.libraries:
        if (
            any(map(project.reach.uses_module, library.uses))
            or programs.intersection(library.programs)
            or any(matches(name, library.packages) for name in names)
            or any(matches(word, library.apt) for word in apt)
        ):
            yield library


def for_platform(specs: Iterable[str], platform: Platform, kb: Knowledge) -> tuple[str, ...]:
    """Drop the specs that the platform lacks, and a bare name beside a spec of it."""
    lacking = (entry.conda for entry in kb.libraries if entry.linux_only and platform == "win-64")
    specs = set(specs).difference(*lacking)
    limited = {name_of(spec) for spec in specs if re.search(r"[<>= ]", spec)}
    return tuple(sorted(specs - limited))


def indexes(
    project: Project, kb: Knowledge, request: Request
) -> tuple[tuple[Index, ...], list[str]]:
    """Return the repo's indexes that are used, and a warning that shows each."""
    replaced = {host for entry in kb.replaced_indexes for host in entry.names}
    named = {
        index.url: index
        for index in project.needs.indexes
        if not (urlsplit(index.url).hostname in replaced or names_toolchain(index.url))
        and not outages.find(request.outages, index.url)
    }
    used = "vendor" in request.sources
    fate = (
        "Setup will install from it; leave `vendor` out of --sources to prevent that."
        if used
        else "It is not used, as --sources lacks `vendor`."
    )
    warnings = [f"{i.evidence} names the package index {i.url}. {fate}" for i in named.values()]
    return tuple(named.values()) if used else (), warnings
