"""From a chosen toolchain to the packages and steps that make its environment."""

from itertools import groupby, pairwise
from typing import NamedTuple

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from envsolve.kb.schema.toolchain import ToolkitRoute
from envsolve.model.plan import Recipe
from envsolve.model.plan.packages import Packages
from envsolve.model.project import Hazard
from envsolve.model.requirements import name_of
from envsolve.model.versions import admits, named_versions, parse, simplified
from envsolve.probe.gpu_code import filled
from envsolve.solver.installs import installs_of
from envsolve.solver.rules import RULES
from envsolve.solver.space import Candidate, CompilerChoice, Problem


def pins_for(p: Problem, c: Candidate, *, conda: bool = False) -> dict[str, str]:
    """Return the spec that the pins of pip, or those of conda, make for each package."""
    conditions = p.conditions(c)
    specs: dict[str, SpecifierSet] = {}
    for pin in p.kb.pins:
        if pin.conda == conda and pin.when.holds(**conditions):
            specs[pin.package] = specs.get(pin.package, SpecifierSet()) & pin.spec
    return {name: simplified(str(spec)) for name, spec in specs.items()}


class _Toolkit(NamedTuple):
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # of conda
    spare_libraries: tuple[str, ...] = ()  # those that torch's wheels hold already


def _toolkit(p: Problem, c: Candidate, route: ToolkitRoute, packages: Packages) -> _Toolkit:
    """Return the packages of a toolkit, with the further parts that the repo needs."""
    named = {*packages.conda, *p.project.builds.conda_packages}
    specs = tuple(dict.fromkeys((*route.packages, *p.kb.parts(named, route, p.target.platform))))
    if not route.channel:
        return _Toolkit(pip=specs if c.build.library_headers else specs + route.libraries)
    # CMake looks for the libraries inside the toolkit, where torch's wheels do not put them.
    if c.build.library_headers and not any(e.kind == "cmake" for e in p.built):
        return _Toolkit(conda=specs, spare_libraries=route.libraries)
    return _Toolkit(conda=specs, libraries=route.libraries)


def recipe_for(p: Problem, c: Candidate, packages: Packages, patched: tuple[Hazard, ...]) -> Recipe:
    """Return how to make the environment for a candidate and its packages."""
    build, python = c.build, c.python.installed
    route = c.toolkit.route if c.toolkit else None
    installed = c.toolkit.installed if c.toolkit else None
    # MSVC has no path in the plan: the scripts find and enter a toolset each time.
    compiler = c.compiler.installed if c.compiler and c.compiler.release.name == "gcc" else None
    pins = pins_for(p, c)
    toolkit = _toolkit(p, c, route, packages) if route else _Toolkit()
    all_parts = {part.name for part in p.kb.toolkit_parts}
    packages = replace(packages, conda=tuple(s for s in packages.conda if s not in all_parts))
    channels = dict.fromkeys(filter(None, (route.channel if route else "", "conda-forge")))
    torch_index = f"{p.kb.default('torch-index')}/{build.variant}"
    return Recipe(
        manager="venv" if python else "conda",
        channels=() if python else tuple(channels),
        conda=() if python else (*_conda(p, c, toolkit.conda), *toolkit.libraries, *packages.conda),
        conda_libraries=toolkit.spare_libraries,
        cuda_virtual=build.cuda if build.origin == "conda-forge" else "",
        torch=_torch(p, c) if build.origin in ("pypi", "pytorch") else (),
        torch_index=torch_index if build.origin == "pytorch" else "",
        toolkit=toolkit.pip,
        tools=tuple(n + pins.get(n, "") for n in p.kb.default("build-tools").split()),
        packages=packages,
        offline="pypi" not in p.request.sources,
        system_python=python.executable if python else "",
        system_frameworks=tuple(pick.goal.name for pick in p.stack(c).picks if pick.installed),
        system_cuda=installed.home if installed else "",
        system_cc=compiler.cc if compiler else "",
        system_cxx=compiler.cxx if compiler else "",
        submodules=tuple(s for s in p.project.builds.submodules if s.needed),
        clones=p.project.needs.clones if "vendor" in p.request.sources else (),
        installs=installs_of(p.project, p.target.platform),
        jit=tuple(dict.fromkeys(call for e in p.built for call in e.jit)),
        patched=patched,
        msvc_spans=_msvc_spans(p, c),
        own_archs=any(h.archs for h in p.hazards) or any(c.compiled for c in packages.companions),
    )


def variables(p: Problem, c: Candidate) -> dict[str, str]:
    """Return the variables of the build that do not depend on where the environment is."""
    archs = p.toolchain(c).arch_list
    env = {"TORCH_CUDA_ARCH_LIST": ";".join(archs), "FORCE_CUDA": "1"} if archs else {}
    env |= dict(switch for extension in p.built for switch in extension.switches)
    if c.compiler and c.compiler.release.name == "msvc":
        env["DISTUTILS_USE_SDK"] = "1"
    conditions, kinds = p.conditions(c), {"", *(e.kind for e in p.built)}
    kinds.update(map(name_of, p.companions(c).conda))  # a dependency may be built with CMake too
    for variable in p.kb.variables:
        if variable.extension in kinds and variable.when.holds(**conditions):
            env[variable.name] = variable.value
    return {name: filled(value, archs) for name, value in env.items()}


def _torch(p: Problem, c: Candidate) -> tuple[str, ...]:
    if not c.build.version:
        return ()
    versions = {"torch": c.build.version} | {n: p.family_version(n, c) for n in p.family}
    return tuple(c.build.spec(name, version) for name, version in versions.items())


def _conda(p: Problem, c: Candidate, toolkit: tuple[str, ...]) -> list[str]:
    specs = [f"python={c.python.version}", "pip"]
    specs += p.kb.default("uv" if "pypi" in p.request.sources else "offline-tools").split()
    if c.build.origin == "conda-forge":
        specs += _torch(p, c)
    specs += toolkit
    if c.compiler and c.compiler.release.name == "gcc" and not c.compiler.installed:
        sysroot = min(filter(None, (p.kb.default("sysroot"), p.target.glibc)), key=parse)
        platform = p.target.platform
        specs += [f"gxx_{platform}={c.compiler.version}", f"sysroot_{platform}<={sysroot}"]
    return specs + [name + spec for name, spec in pins_for(p, c, conda=True).items()]


def _msvc_spans(p: Problem, c: Candidate) -> tuple[tuple[str, str], ...]:
    """Return the versions of cl that do as well as the planned one, as (first, stop) spans."""
    if c.compiler is None or c.compiler.release.name != "msvc":
        return ()
    planned = c.compiler.version
    needs = (rule.msvc for rule in p.kb.hazards.values())
    unpatched = [s for specs in needs if not any(admits(s, planned) for s in specs) for s in specs]
    specs = [p.request.compiler, *unpatched, *(entry.when.msvc for entry in p.kb.breaks)]
    # Every version at which a verdict can change.
    edges = {"20.0", *(v for spec in specs for v in named_versions(spec) if v.startswith("19."))}
    for choice in p.compilers:
        edges |= {choice.release.version, f"19.{parse(choice.version).minor + 1}"}
    if c.toolkit:
        edges.add(f"{(p.kb.cudas[c.toolkit.version].msvc_max + 1) / 100:.2f}")
    rules = [r for r in RULES if r.stage in ("compiler", "whole") and not r.check(p, c)]

    def accepts(stretch: tuple[str, str]) -> bool:
        version = stretch[0]
        if version.count(".") == 1:
            version += ".1"  # one build of cl inside it
        release = p.kb.compiler("msvc", version)
        if release is None or any(admits(spec, version) for spec in unpatched):
            return False
        other = replace(c, compiler=CompilerChoice(version, release))
        return not any(rule.check(p, other) for rule in rules)

    stretches = groupby(pairwise(sorted(edges, key=parse)), accepts)
    runs = [list(run) for good, run in stretches if good]
    return tuple((run[0][0], run[-1][1]) for run in runs)
