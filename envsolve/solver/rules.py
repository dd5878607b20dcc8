"""The named rules. Each returns the fact that rejects a candidate, or None.

A rule's stage says which parts of the candidate it reads, so that the search can ask it once for
all candidates that share those parts.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from envsolve.kb.hazards import explain
from envsolve.kb.schema.toolchain import TorchBuild
from envsolve.model import outages
from envsolve.model.requirements import name_of, spec_of
from envsolve.model.versions import admits, parse, shown
from envsolve.solver.frameworks import lines
from envsolve.solver.space import Candidate, Problem

# torch: the build alone. python, toolkit: that and the build. compiler: all but Python.
Stage = Literal["torch", "python", "toolkit", "compiler", "whole"]
Check = Callable[[Problem, Candidate], str | None]


class Rule(NamedTuple):
    name: str
    stage: Stage
    check: Check
    early: bool = False  # what it rejects with a part still unchosen, it rejects with any choice


RULES: list[Rule] = []


def rule(stage: Stage, *, early: bool = False) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        RULES.append(Rule(check.__name__, stage, check, early))
        return check

    return register


def _torch(build: TorchBuild) -> str:
    return f"torch {build.version} for CUDA {build.cuda}" if build.version else f"CUDA {build.cuda}"


def _allowed(p: Problem) -> str:
    return f"--sources allows only {', '.join(sorted(p.request.sources))}"


def _strictly(p: Problem, c: Candidate, name: str, version: str) -> str | None:
    if not (p.request.strict and version):
        return None
    python = c.python.version if name == "torch" else ""
    for place, stated in enumerate(p.statements(name, python)):
        if (place == 0 or stated.strength == "enforced") and not stated.admits(version):
            return f"{stated.evidence} asks for {name}{stated.spec}, and --strict keeps to it"
    return None


# What the user and the authors ask for


@rule("torch")
def torch_flag(p: Problem, c: Candidate) -> str | None:
    spec, _, variant = p.request.torch.partition("+")
    if admits(spec, c.build.version) and variant in ("", c.build.variant):
        return None
    fact = f"torch {shown(p.request.torch)} is asked for"
    if any(admits(spec, version) for version in p.kb.torches):
        return fact
    known = sorted(p.kb.torches, key=parse)
    return (
        f"{fact}, but the knowledge base has no such release between {known[0]} and {known[-1]}; "
        "`envsolve kb update` adds newer ones"
    )


@rule("python")
def python_flag(p: Problem, c: Candidate) -> str | None:
    spec = p.request.python
    return None if admits(spec, c.python.version) else f"Python {shown(spec)} is asked for"


@rule("python")
def python_of_packages(p: Problem, c: Candidate) -> str | None:
    for repair in p.request.repairs:
        line = repair.requirement
        if name_of(line) == "python" and not admits(spec_of(line), c.python.version):
            return repair.why
    return None


@rule("toolkit")
def cuda_flag(p: Problem, c: Candidate) -> str | None:
    version = c.toolkit.version if c.toolkit else c.build.cuda
    return None if admits(p.request.cuda, version) else f"CUDA {shown(p.request.cuda)} is asked for"


@rule("compiler")
def compiler_flag(p: Problem, c: Candidate) -> str | None:
    if c.compiler is None or admits(p.request.compiler, c.compiler.version):
        return None
    return f"{c.compiler.release.name} {shown(p.request.compiler)} is asked for"


@rule("python")
def strict_torch(p: Problem, c: Candidate) -> str | None:
    return _strictly(p, c, "torch", c.build.version)


@rule("python")
def strict_python(p: Problem, c: Candidate) -> str | None:
    return _strictly(p, c, "python", c.python.version)


@rule("toolkit")
def strict_cuda(p: Problem, c: Candidate) -> str | None:
    if c.toolkit and not _strictly(p, c, "cuda", c.toolkit.version):
        return None
    return _strictly(p, c, "cuda", c.build.cuda)


@rule("python")
def strict_packages(p: Problem, c: Candidate) -> str | None:
    if p.request.strict and p.packages.relaxed(p.toolchain(c)):
        return (
            f"with Python {c.python.version}{c.build.version and f' and torch {c.build.version}'} "
            "a package that the repo pins would have to move, which --strict forbids"
        )
    return None


# Where things come from


@rule("torch")
def torch_source(p: Problem, c: Candidate) -> str | None:
    if c.build.origin in p.request.sources or not c.build.version:
        return None
    fact = f"{_torch(c.build)} comes from {c.build.origin}, and {_allowed(p)}"
    if "system" in p.request.sources and not any(b.origin == "system" for b in p.builds):
        fact += "; no Python on PATH has a CUDA build of torch that the knowledge base knows"
    return fact


@rule("python")
def python_source(p: Problem, c: Candidate) -> str | None:
    installed = c.python.installed
    if installed is None and "conda-forge" not in p.request.sources:
        return f"Python {c.python.version} is not installed here, and {_allowed(p)}"
    if installed and not installed.headers and p.compiles(c) != "none":
        return f"{installed.executable} has no Python.h (install its development package)"
    return None


@rule("toolkit")
def toolkit_source(p: Problem, c: Candidate) -> str | None:
    if c.toolkit is None or c.toolkit.origin in p.request.sources:
        return None
    return f"nvcc {c.toolkit.version} comes from {c.toolkit.origin}, and {_allowed(p)}"


def _failed(p: Problem, source: str, part: str = "") -> str | None:
    outage = outages.find(p.request.outages, source, part)
    return outage.notice if outage else None


@rule("torch")
def torch_serves(p: Problem, c: Candidate) -> str | None:
    if not (p.request.outages and c.build.version):
        return None
    return _failed(p, c.build.origin, outages.torch_part(c.build.version, c.build.cuda))


@rule("python")
def python_serves(p: Problem, c: Candidate) -> str | None:
    return None if c.python.installed else _failed(p, "conda-forge")


@rule("toolkit")
def toolkit_serves(p: Problem, c: Candidate) -> str | None:
    return (
        _failed(p, c.toolkit.origin, outages.toolkit_part(c.toolkit.version)) if c.toolkit else None
    )


OF_SOURCES = (
    torch_source,
    python_source,
    toolkit_source,
    torch_serves,
    python_serves,
    toolkit_serves,
)


@rule("whole")
def one_environment(p: Problem, c: Candidate) -> str | None:
    """Reject conda's tools beside an installed Python, which gives a venv."""
    if c.python.installed is None:
        return None
    if c.toolkit and c.toolkit.route and c.toolkit.route.channel:
        return f"nvcc {c.toolkit.version} is a conda package, so it needs conda-forge's Python"
    if c.compiler and c.compiler.release.name == "gcc" and c.compiler.installed is None:
        return f"{c.compiler} is not installed here, and conda-forge's needs its Python"
    return None


@rule("whole")
def toolkit_for_python(p: Problem, c: Candidate) -> str | None:
    route = c.toolkit.route if c.toolkit else None
    if route and not admits(route.python, c.python.version):
        return f"the CUDA {route.cuda} packages exist only for Python {route.python}"
    return None


@rule("python")
def wheel_for_python(p: Problem, c: Candidate) -> str | None:
    build, installed = c.build, c.python.installed
    if build.origin == "system" and (installed is None or installed.executable != build.source):
        return f"the installed torch {build.version} belongs to {build.source}"
    if build.origin == "conda-forge" and installed:
        return f"conda-forge's torch {build.version} needs conda-forge's Python"
    if c.python.version in build.pythons:
        return None
    return (
        f"{_torch(build)} is built for Python {', '.join(build.pythons)} on {build.platform}, "
        f"not {c.python.version}"
    )


# The GPU, its driver and the system


@rule("torch")
def torch_kernels(p: Problem, c: Candidate) -> str | None:
    for sm in p.sms:
        # What compiles its kernels as it runs needs a CUDA that knows the very GPU.
        if not c.build.version and sm not in c.build.sms:
            return f"CUDA {c.build.cuda} does not know {p.gpu(sm)}"
        if not any(p.runs_on(code, sm, c.build.cuda) for code in c.build.sms):
            held = ", ".join(f"sm_{code}" for code in c.build.sms)
            fact = f"{_torch(c.build)} has no kernels that run on {p.gpu(sm)}: it holds {held}"
            if sm not in p.kb.architectures:
                fact += "; that GPU is newer than the knowledge base, see `envsolve kb update`"
            return fact
    return None


@rule("toolkit")
def toolkit_targets(p: Problem, c: Candidate) -> str | None:
    if c.toolkit is None:
        return None
    for sm in p.sms:
        if not any(p.runs_on(code, sm) for code in p.kb.cudas[c.toolkit.version].sms):
            return f"nvcc {c.toolkit.version} cannot compile for {p.gpu(sm)}"
    return None


@rule("toolkit")
def torch_knows_arch(p: Problem, c: Candidate) -> str | None:
    if c.toolkit is None or toolkit_targets(p, c):
        return None
    for sm, code in p.archs(c.build.version, c.toolkit.version).items():
        if code is None:
            return f"torch {c.build.version}'s cpp_extension knows no target for {p.gpu(sm)}"
    return None


@rule("torch")
def driver(p: Problem, c: Candidate) -> str | None:
    return _driver_shortfall(p, Candidate(c.build, c.python))


@rule("toolkit")
def toolkit_driver(p: Problem, c: Candidate) -> str | None:
    """Reject a toolkit that needs a newer driver than torch does, as one may before CUDA 11."""
    return None if driver(p, c) else _driver_shortfall(p, c)


def _driver_shortfall(p: Problem, c: Candidate) -> str | None:
    have = p.target.driver
    if not have:
        return None
    for what, least in p.driver_needs(c).items():
        # `--driver 525` stands for the whole 525 branch.
        if parse(have).release < parse(least).release[: len(parse(have).release)]:
            return f"{what} needs driver {least} or newer, and the driver is {have}"
    return None


@rule("toolkit")
def glibc(p: Problem, c: Candidate) -> str | None:
    needs = {_torch(c.build): c.build.glibc}
    if c.toolkit and c.toolkit.route:
        needs[f"the CUDA {c.toolkit.version} toolkit"] = c.toolkit.route.glibc
    for what, least in needs.items():
        if p.target.glibc and parse(p.target.glibc) < parse(least):
            return f"{what} needs glibc {least}, and the system has {p.target.glibc}"
    return None


# The toolkit and the compiler


@rule("toolkit")
def toolkit_matches_torch(p: Problem, c: Candidate) -> str | None:
    if c.toolkit is None or c.toolkit.version == c.build.cuda:
        return None
    if not c.build.version:
        return f"the packages are for CUDA {c.build.cuda}, not {c.toolkit.version}"
    major = parse(c.build.cuda).major
    if parse(c.toolkit.version).major != major:
        return f"{_torch(c.build)} needs an nvcc {major}.x, not {c.toolkit.version}"
    if c.toolkit.origin == "pypi":
        return f"{_torch(c.build)} pins NVIDIA's wheels, so pip cannot add nvcc {c.toolkit.version}"
    return None


@rule("toolkit")
def library_headers(p: Problem, c: Candidate) -> str | None:
    installed = c.toolkit.installed if c.toolkit else None
    if installed and c.build.version and not (installed.library_headers or c.build.library_headers):
        return (
            f"torch includes cusparse.h, which neither {installed.home} nor {_torch(c.build)} has"
        )
    return None


@rule("compiler")
def nvcc_accepts_compiler(p: Problem, c: Candidate) -> str | None:
    if c.toolkit is None or c.compiler is None:
        return None
    cuda, version = p.kb.cudas[c.toolkit.version], parse(c.compiler.version)
    if c.compiler.release.name == "msvc":
        if cuda.msvc_min <= version.major * 100 + version.minor <= cuda.msvc_max:
            return None
        span = f"MSVC {cuda.msvc_min / 100:.2f} to {cuda.msvc_max / 100:.2f}"
    else:
        most = min(cuda.gcc_max, (c.toolkit.route and c.toolkit.route.gcc_max) or cuda.gcc_max)
        if cuda.gcc_min <= version.major <= most:
            return None
        span = f"gcc {cuda.gcc_min} to {most}"
    return f"nvcc {cuda.version} takes {span}, not {c.compiler}"


@rule("compiler")
def compiler_accepts_nvcc(p: Problem, c: Candidate) -> str | None:
    if c.toolkit is None or c.compiler is None:
        return None
    least = c.compiler.release.cuda_min
    if parse(c.toolkit.version) < parse(least):
        return f"the library of {c.compiler} demands CUDA {least} or newer, not {c.toolkit.version}"
    if c.toolkit.installed and c.toolkit.installed.home == "/usr" and not c.compiler.installed:
        return (
            "a toolkit in /usr shares its headers with the system's, so it needs the system's gcc"
        )
    return None


@rule("compiler")
def torch_accepts_compiler(p: Problem, c: Candidate) -> str | None:
    if c.compiler is None or c.compiler.release.name != "gcc":
        return None
    release = p.release(c.build.version)
    if parse(c.compiler.version).major < release.gcc_min:
        return f"torch {release.version} needs gcc {release.gcc_min} or newer, not {c.compiler}"
    for cuda, spec in release.gcc_bounds:
        if c.toolkit and cuda == c.toolkit.version and not admits(spec, c.compiler.version):
            return f"with nvcc {cuda}, torch {release.version} takes gcc {spec}, not {c.compiler}"
    return None


@rule("compiler")
def cxx_standard(p: Problem, c: Candidate) -> str | None:
    standard = p.release(c.build.version).cxx_default
    limits = {str(c.compiler): c.compiler.release.cxx_max} if c.compiler else {}
    if c.toolkit:
        limits[f"nvcc {c.toolkit.version}"] = p.kb.cudas[c.toolkit.version].cxx_max
    for tool, most in limits.items():
        if most < standard:
            return f"torch {c.build.version} compiles as C++{standard}, which {tool} lacks"
    return None


@rule("whole", early=True)
def known_breaks(p: Problem, c: Candidate) -> str | None:
    conditions = p.conditions(c)
    for entry in p.breaks(c.build):
        if not entry.uses and entry.when.holds(**conditions):
            return entry.why
    probe = p.probe(c)
    if probe and not probe.built:
        return (
            f"{_torch(c.build)} failed to build with nvcc {probe.cuda}, {c.compiler}: {probe.error}"
        )
    return None


# The repo's packages and sources


@rule("torch")
def framework_exists(p: Problem, c: Candidate) -> str | None:
    return (p.frameworks.main and p.frameworks.main.refusal()) or None


@rule("python")
def framework_fits(p: Problem, c: Candidate) -> str | None:
    return None if framework_exists(p, c) else p.stack(c).obstacle or None


@rule("python")
def framework_libraries(p: Problem, c: Candidate) -> str | None:
    for pick in p.stack(c).picks:
        if lines.conda(pick) and c.python.installed:
            return f"{pick.goal.name} {pick.build.version} needs conda-forge's CUDA and its Python"
    return None


@rule("python")
def torch_family(p: Problem, c: Candidate) -> str | None:
    for name in p.family:
        if c.build.origin != "system" and not p.family_version(name, c):
            return (
                f"the repo needs {name}; {_torch(c.build)} has none for Python {c.python.version}"
            )
    return None


@rule("whole")
def companions(p: Problem, c: Candidate) -> str | None:
    return p.companions(c).obstacle if "pypi" in p.request.sources else None


@rule("torch")
def torch_headers(p: Problem, c: Candidate) -> str | None:
    for bound in p.project.builds.torch_min:
        if c.build.version and not admits(bound.spec, c.build.version):
            return f"{bound.evidence} includes a header that needs torch{bound.spec}"
    return None


@rule("whole", early=True)
def sources_compile(p: Problem, c: Candidate) -> str | None:
    for hazard in p.breaking(c, "none"):
        why = explain(hazard, p.kb.hazards).rstrip(".")
        return f"{hazard.file}:{hazard.line} cannot be patched: {why}"
    return None
