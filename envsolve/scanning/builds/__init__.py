"""What a repo compiles and what can go wrong when it does, read without running any of it."""

from collections.abc import Callable

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model.project import Builds, Evidence, Hazard, Needs, Requirement, Submodule
from envsolve.scanning.builds.ahead import one_for_each_folder, reread_jit
from envsolve.scanning.builds.code import CodeReader
from envsolve.scanning.builds.discovery import find_builds
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.outside import build_requirements, header_packages, torch_bounds
from envsolve.scanning.builds.scripts import script_hazards
from envsolve.scanning.builds.sources import Repo, inside, repo_of
from envsolve.scanning.builds.submodules import declared_submodules
from envsolve.scanning.tree import Tree

__all__ = ["read_builds", "reread_jit"]

_BUILDING = ("pip", "script", "make", "cmake")


def _all_but_spares(builds: Builds) -> Builds:
    extensions = tuple(replace(e, built=not e.spare) for e in builds.extensions)
    return replace(builds, extensions=extensions)


def read_builds(
    tree: Tree, needs: Needs, choose: Callable[[Builds], Builds] = _all_but_spares
) -> Builds:
    """Read the builds. `choose` sets `built` in each, and `needed` in each empty submodule."""
    repo, rules = repo_of(tree), Knowledge().hazards
    declared = [entry for entry in declared_submodules(repo) if not repo.under(entry[0].path)]
    found = find_builds(repo, needs, rules)
    empty = tuple(replace(submodule, needed=False) for submodule, _, _ in declared)
    chosen = choose(Builds(extensions=tuple(one.extension for one in found), submodules=empty))
    needed_files = {file for e in chosen.extensions if e.built for file in e.needs}
    for one, e in zip(found, chosen.extensions, strict=True):
        one.extension = replace(e, built=True, spare="") if e.file in needed_files else e
    built = [one for one in found if one.extension.built]
    calls = one_for_each_folder(call for one in built for call in one.extension.jit)
    for one in built:
        one.extension = replace(
            one.extension, jit=tuple(c for c in one.extension.jit if c in calls)
        )

    reader = CodeReader(repo, rules)
    hazards: list[Hazard] = []
    headers: dict[str, Evidence] = {}
    for one in found:
        hazards += _code_hazards(reader, one, headers)

    hazards += script_hazards(repo, rules, {path for one in built for path in one.code})

    submodules = []
    for submodule, (_, file, offset) in zip(chosen.submodules, declared, strict=True):
        needed = submodule.needed or _is_needed(submodule, built, headers, needs)
        # git makes an empty folder for a submodule, so an entry with none is out of date.
        if needed or (tree.root / submodule.path).is_dir():
            submodules.append(replace(submodule, needed=needed))
            hazard = repo[file].hazard(rules["submodule"], offset, submodule.path)
            hazards.append(replace(hazard, remedy="setup", active=needed))

    packages = header_packages(repo, headers).union(*(one.conda_packages for one in built))
    if any("libcuda" in one.links for one in built):
        packages.add("cuda-driver-dev")  # a stub of the driver, for machines that have none
    requirements = {
        requirement.name: requirement
        for one in built
        for requirement in build_requirements(repo, one.extension.package, one.imports)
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
        torch_min=tuple(torch_bounds(headers)),
        warnings=(*(warning for one in found for warning in one.warnings), *_strays(repo, found)),
    )


def _code_hazards(reader: CodeReader, one: Found, headers: dict[str, Evidence]) -> list[Hazard]:
    """Return one build's hazards, and add the outside headers that it needs to `headers`."""
    built = one.extension.built
    hazards = [replace(hazard, active=hazard.active and built) for hazard in one.hazards]
    readings = {path: reader.read(path) for path in (*one.code, *one.unused_code)}
    given, used = reader.given(list(readings.values())), set(one.code)
    for path, reading in readings.items():
        active = built and path in used
        hazards += [replace(h, active=active) for h in reader.hazards(reading, one.macros, given)]
        if active:
            headers |= reading.headers
    return hazards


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
