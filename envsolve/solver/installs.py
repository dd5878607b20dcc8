"""Which parts of a repo are built, and in what order."""

import posixpath
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.model.plan.builds import WAYS, Install, package_build
from envsolve.model.project import Extension, Project


class _Planned(NamedTuple):
    rank: int  # of the first command that the authors give for it
    install: Install
    files: set[str]  # that declare it
    needs: set[str]  # the files of the builds whose results it uses


def installs_of(project: Project, platform: str) -> tuple[Install, ...]:
    """Return what the authors say to build, in their order, then any other required extension."""
    commands = [command for command in project.needs.commands if command.applies(platform)]
    extensions = [e for e in project.builds.extensions if e.built]
    if platform == "win-64":
        variants = [e for e in project.builds.extensions if e.for_windows]
        extensions = [next((w for w in variants if w.is_variant_of(e)), e) for e in extensions]
    has_jit = any(e.is_jit for e in extensions)
    editable = {package.path: package.editable for package in project.needs.local_packages}
    groups: dict[tuple[str, str], list[Extension]] = {("setup", path): [] for path in editable}
    for extension in extensions:
        if extension.way:
            groups.setdefault((extension.way, extension.path), []).append(extension)

    scripted = {posixpath.dirname(c.path) or "." for c in commands if c.kind == "script"}
    planned = []
    for (way, path), compiled in groups.items():
        own = compiled or [Extension(kind="setup", file=path, package=path, cuda=False)]
        given = sorted(filter(own[0].is_built_by, commands), key=lambda c: c.optional)
        if not compiled and not given and path in scripted:
            continue  # the docs run another script there, and pip would find no setup.py
        if WAYS[way].is_package:
            # A JIT build reads its sources where they lie, and a wheel may leave them out.
            linked = editable.get(path, False) or (has_jit and not compiled)
            install: Install = package_build(own, given, editable=linked)
        else:
            install = WAYS[way].of(own, given)
        rank = min(map(commands.index, given), default=len(commands))
        needs = {file for e in compiled for file in e.needs}
        planned.append(_Planned(rank, install, {e.file for e in compiled}, needs))
    return _ordered(sorted(planned, key=lambda one: one.rank))


def _ordered(waiting: list[_Planned]) -> tuple[Install, ...]:
    """Put each after those that it needs. What is no package may be used by anything later."""
    done: list[_Planned] = []
    installs = []
    while waiting:
        unbuilt = {file for one in waiting for file in one.files}
        chosen = next((one for one in waiting if not one.needs & unbuilt), waiting[0])
        waiting.remove(chosen)
        after = [
            earlier.install.path
            for earlier in done
            if not earlier.install.is_package
            or earlier.install.home == chosen.install.home
            or earlier.files & chosen.needs
        ]
        installs.append(replace(chosen.install, after=tuple(dict.fromkeys(after))))
        done.append(chosen)
    return tuple(installs)
