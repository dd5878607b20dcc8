"""What a repo compiles and what can go wrong when it does, read without running any of it."""

import re
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace
from packaging.requirements import InvalidRequirement
from packaging.requirements import Requirement as Parsed
from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.model.project import (
    Builds,
    Evidence,
    Hazard,
    Needs,
    Requirement,
    Statement,
    Submodule,
)
from envsolve.scanning.builds.code import CodeReader, script_hazards
from envsolve.scanning.builds.discovery import find_builds
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.jit import one_for_each_folder
from envsolve.scanning.builds.sources import Repo, declared_submodules, inside, repo_of
from envsolve.scanning.tree import Tree

_BUILDING = ("pip", "script", "make", "cmake")


def _all_but_spares(builds: Builds) -> Builds:
    extensions = tuple(replace(e, built=not e.spare) for e in builds.extensions)
    return replace(builds, extensions=extensions)


def read_builds(
    tree: Tree, needs: Needs, choose: Callable[[Builds], Builds] = _all_but_spares
) -> Builds:
    """Read the builds. `choose` sets `built` in each, and `needed` in each empty submodule."""
    repo = repo_of(tree)
    declared = [entry for entry in declared_submodules(repo) if not repo.under(entry[0].path)]
    found = find_builds(repo, needs)
    empty = tuple(replace(submodule, needed=False) for submodule, _ in declared)
    chosen = choose(Builds(extensions=tuple(one.extension for one in found), submodules=empty))
    needed_files = {file for e in chosen.extensions if e.built for file in e.needs}
    for one, e in zip(found, chosen.extensions, strict=True):
        one.extension = replace(e, built=True, spare="") if e.file in needed_files else e
    built = [one for one in found if one.extension.built]
    calls = one_for_each_folder(call for one in built for call in one.extension.jit)
    for one in built:
        one.update(jit=tuple(c for c in one.extension.jit if c in calls))

    reader = CodeReader(repo)
    hazards: list[Hazard] = []
    for one in found:
        hazards += (replace(h, active=h.active and one.extension.built) for h in one.hazards)
        hazards += reader.hazards(one)
    hazards += script_hazards(repo, {path for one in built for path in one.code})
    headers = reader.headers

    submodules = []
    for submodule, (_, hazard) in zip(chosen.submodules, declared, strict=True):
        needed = submodule.needed or _is_needed(submodule, built, headers, needs)
        # git makes an empty folder for a submodule, so an entry with none is out of date.
        if needed or (tree.root / submodule.path).is_dir():
            submodules.append(replace(submodule, needed=needed))
            hazards.append(replace(hazard, remedy="setup", active=needed))

    packages = _header_packages(repo, headers).union(*(one.conda_packages for one in built))
    if any("libcuda" in one.links for one in built):
        packages.add("cuda-driver-dev")  # a stub of the driver, for machines that have none
    requirements = {
        requirement.name: requirement
        for one in built
        for requirement in _build_requirements(repo, one)
    }
    for one in built:
        for name, evidence in one.requirements.items():
            requirements.setdefault(name, Requirement(name=name, evidence=evidence))
    brings = {row.package: row.brings for row in Knowledge().build_imports}
    for backend in (*needs.requirements, *tuple(requirements.values())):
        for name in () if backend.optional else brings.get(backend.name, ()):
            requirements[name] = Requirement(name=name, evidence=backend.evidence)
    return Builds(
        extensions=tuple(one.extension for one in found),
        hazards=_distinct(hazards),
        submodules=tuple(submodules),
        requirements=tuple(requirements.values()),
        conda_packages=tuple(sorted(packages)),
        torch_min=tuple(_torch_bounds(headers)),
        warnings=(*(warning for one in found for warning in one.warnings), *_strays(repo, found)),
    )


def _strays(repo: Repo, found: list[Found]) -> list[str]:
    stray = next((path for path in repo.files if path.endswith(".cu")), None)
    if stray is None or any(one.extension.cuda for one in found):
        return []
    return [f"{stray} is CUDA code, but no script, load() call, Makefile or CMake file builds it"]


def _distinct(hazards: list[Hazard]) -> tuple[Hazard, ...]:
    """Return each hazard once: active if either of two builds that share its file is built."""
    active = {hazard for hazard in hazards if hazard.active}
    kept = {h: None for h in hazards if h.active or replace(h, active=True) not in active}
    return tuple(sorted(kept, key=lambda hazard: (hazard.file, hazard.line)))


def _is_needed(
    submodule: Submodule, built: list[Found], headers: dict[str, Evidence], needs: Needs
) -> bool:
    paths = [package.path for package in needs.local_packages]
    paths += [c.path for c in needs.commands if c.kind in _BUILDING and not c.optional]
    paths += [path for one in built for path in one.paths]
    if any(inside(path, submodule.path) for path in paths):
        return True
    name = submodule.path.rpartition("/")[2].lower()
    imported = name.replace("-", "_") in map(str.lower, needs.unknown_imports)
    return imported or any(name in header.lower().split("/") for header in headers)


def _header_packages(repo: Repo, headers: dict[str, Evidence]) -> set[str]:
    outside = [name for name in headers if not repo.ending(name)]
    entries = [entry for entry in Knowledge().headers if entry.package]
    return {e.package for e in entries if any(re.match(e.pattern, name) for name in outside)}


def _torch_bounds(headers: dict[str, Evidence]) -> Iterator[Statement]:
    for entry in Knowledge().headers:
        evidence = next((at for name, at in headers.items() if re.match(entry.pattern, name)), None)
        if entry.torch and evidence:
            yield Statement(name="torch", spec=entry.torch, strength="enforced", evidence=evidence)


def _build_requirements(repo: Repo, one: Found) -> Iterator[Requirement]:
    """Yield the known packages among its imports and `setup_requires`, and pyproject.toml's."""
    known = {entry.module: entry.package for entry in Knowledge().build_imports}
    lines = {}
    for name, (file, line) in one.imports.items():
        module = re.split(r"[^\w-]", name)[0]
        if module in known or module in known.values():
            lines[known.get(module, module) + name[len(module) :]] = Evidence(file, line)
    pyproject = f"{one.extension.package}/pyproject.toml".removeprefix("./")
    if pyproject in repo:
        evidence = Evidence(pyproject, repo[pyproject].line(repo[pyproject].raw.find("[build-sys")))
        lines |= dict.fromkeys(_build_system(repo[pyproject].text), evidence)
    for text, evidence in lines.items():
        try:
            parsed = Parsed(text)
        except InvalidRequirement:
            continue
        name = canonicalize_name(parsed.name)
        # The plan chooses these itself, and an exact pin here is meant for an isolated build.
        if name not in ("torch", "setuptools", "wheel", "pip") or text in known.values():
            spec = ",".join(sorted(str(s) for s in parsed.specifier if s.operator != "=="))
            marker = str(parsed.marker or "")
            name = known.get(name, name)
            yield Requirement(name=name, spec=spec, marker=marker, evidence=evidence)


def _build_system(text: str) -> list[str]:
    try:
        return msgspec.convert(msgspec.toml.decode(text)["build-system"]["requires"], list[str])
    except (msgspec.MsgspecError, RecursionError, KeyError, TypeError):
        return []
