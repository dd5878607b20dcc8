"""How each required part of a repo is built, and in what order."""

import posixpath
import re

from msgspec.structs import replace

from envsolve.model.plan.builds import Install
from envsolve.model.project import Extension, Project
from envsolve.model.project.builds import is_goal, own_options, own_variables
from envsolve.model.project.needs import Command
from envsolve.solver.space import Problem

_MACHINE_PATH = re.compile(r"=[\"']?(/|~|[A-Za-z]:)")


def installs_for(p: Problem) -> tuple[Install, ...]:
    return installs_of(p.project, p.target.platform)


def installs_of(project: Project, platform: str) -> tuple[Install, ...]:
    """What the authors say to build, in their order, then any other required extension."""
    commands = [command for command in project.needs.commands if command.applies(platform)]
    extensions = [e for e in project.builds.extensions if e.built]
    if platform == "win-64":
        variants = [e for e in project.builds.extensions if e.for_windows]
        extensions = [next((w for w in variants if w.is_variant_of(e)), e) for e in extensions]
    jit = any(e.kind in ("jit", "inline") for e in extensions)
    editable = {package.path: package.editable for package in project.needs.local_packages}
    groups: dict[tuple[str, str], list[Extension]] = {("python", path): [] for path in editable}
    for e in extensions:
        if e.package or e.kind in ("setup", "make", "cmake"):
            family: str = "python" if e.package or e.kind == "setup" else e.kind
            groups.setdefault((family, e.path), []).append(e)

    scripted = {posixpath.dirname(c.path) or "." for c in commands if c.kind == "script"}
    ranked = []
    for (family, path), own in groups.items():
        subject = own[0] if own else Extension(kind="setup", file=path, package=path)
        given = sorted(filter(subject.is_built_by, commands), key=lambda c: c.optional)
        if not own and not given and path in scripted:
            continue  # the docs run another script there, and pip would find no setup.py
        install = _described(path, own, given)
        if family == "python":
            # A JIT build reads its sources where they lie, and a wheel may leave them out.
            install = replace(install, editable=editable.get(path, False) or (jit and not own))
            install = _python(install, subject, given)
        else:
            install = _native(install, subject, given)
        rank = min(map(commands.index, given), default=len(commands))
        ranked.append((rank, install, own))
    return _ordered([(install, own) for _, install, own in sorted(ranked, key=lambda r: r[0])])


def _described(path: str, own: list[Extension], given: list[Command]) -> Install:
    def joined(field: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item for e in own for item in getattr(e, field)))

    return Install(
        path=path,
        cuda=any(e.cuda for e in own),
        modules=joined("modules"),
        includes=joined("relative_includes"),
        python_path=joined("python_path"),
        library_folders=joined("library_folders"),
        shells_out=any(e.shells_out for e in own),
        options=joined("options"),
        env=own_variables(given[0]) if given else (),
        plain_c=joined("plain_c"),
        generated=joined("generated"),
        placements=tuple(placement for e in own for placement in e.placements),
    )


def _python(install: Install, subject: Extension, given: list[Command]) -> Install:
    """pip builds what it can. It cannot run another script, one from another folder or one that
    makes several distributions, and old versions of it and of setuptools lose its options."""
    scripts = [command for command in given if command.kind == "script"]
    words = {word for command in scripts for word in command.arguments}
    inplace = subject.inplace or not words.isdisjoint(("--inplace", "-i"))
    installed = len(given) > len(scripts) or not words.isdisjoint(("install", "develop"))
    # setuptools cannot make a second wheel in one process.
    editable = installed if inplace else install.editable or "develop" in words or subject.several
    options = (*install.options, *(own_options(given[0]) if given else ()))
    install = replace(install, editable=editable, options=tuple(dict.fromkeys(options)))
    file = posixpath.normpath(f"{subject.package}/setup.py") if subject.package else subject.file
    home = posixpath.dirname(file) or "."
    folder = subject.folder or (scripts[0].folder if scripts else home)
    inplace = inplace and not editable
    unusual = inplace or subject.inplace or subject.several or install.options
    if subject.package and folder == home and not unusual:
        return install
    return replace(install, kind="setup", file=file, folder=folder, inplace=inplace)


def _native(install: Install, subject: Extension, given: list[Command]) -> Install:
    # A program or an archive cannot be checked as a library is.
    install = replace(install, cuda=install.cuda and bool(install.modules), file=subject.file)
    if subject.lines:
        return replace(install, kind="compile", folder=subject.lines[0][0], lines=subject.lines)
    words = [w for c in given for w in c.arguments if not _MACHINE_PATH.search(w)]
    if subject.kind == "make":
        jobs = ["-j"] * any(word.startswith(("-j", "--jobs")) for word in words)
        words = [w for w in words if not w.startswith("-") and not w.isdigit() and is_goal(w)]
        words = [word for word in words if word != posixpath.basename(subject.file)]
        options = dict.fromkeys((*jobs, *words, *install.options))
        return replace(install, kind="make", options=tuple(options))
    words = [w for w in words if w == "install" or (w.startswith("-D") and "CUDA_ARCH" not in w)]
    folder = given[0].folder if given else posixpath.normpath(f"{install.path}/build")
    return replace(install, kind="cmake", folder=folder, options=(*words, *install.options))


def _ordered(builds: list[tuple[Install, list[Extension]]]) -> tuple[Install, ...]:
    """Each after those that it needs. What make and CMake give may be used by anything later."""
    done: list[tuple[Install, list[Extension]]] = []
    installs: list[Install] = []
    while builds:
        waiting = {e.file for _, own in builds for e in own}
        ready = (b for b in builds if not any(waiting.intersection(e.needs) for e in b[1]))
        builds.remove(chosen := next(ready, builds[0]))
        install, needs = chosen[0], {file for e in chosen[1] for file in e.needs}
        after = [
            earlier.path
            for earlier, own in done
            if earlier.kind not in ("pip", "setup")
            or (earlier.folder or earlier.path) == (install.folder or install.path)
            or not needs.isdisjoint(e.file for e in own)
        ]
        installs.append(replace(install, after=tuple(dict.fromkeys(after))))
        done.append(chosen)
    return tuple(installs)
