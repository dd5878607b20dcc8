"""The words of a plan: why each part was chosen, where it departs from the repo, what to know."""

from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.model.plan.packages import Deviation
from envsolve.model.project import Statement
from envsolve.model.requirements import name_of
from envsolve.model.versions import admits, named_versions, parse, shown, without_labels
from envsolve.probe.gpu_code import arch_name
from envsolve.solver.compat import preferred
from envsolve.solver.conflict import clashing_facts, describe
from envsolve.solver.frameworks import lines
from envsolve.solver.nearness import TorchGoal
from envsolve.solver.order import LOSES, Order
from envsolve.solver.rules import OF_SOURCES, RULES, Rule, python_source
from envsolve.solver.search import Search, tightened
from envsolve.solver.space import Candidate, Problem


def why_not(p: Problem, chosen: Candidate, name: str, spec: str) -> tuple[str, ...]:
    """Say why no plan has `name` (python, torch, cuda or compiler) in `spec`, or why it lost."""
    flag = getattr(p.request, name)
    both = f"{spec},{flag}" if flag else spec
    forced = Problem(p.project, p.target, replace(p.request, **{name: both}), p.kb)
    other = Search(forced).best()
    if other is None:
        return clashing_facts(forced)
    if other == chosen:
        return ("that is what was chosen",)
    loss = _loss(p, chosen, other)
    return (f"{describe(forced, other)} would work, but {loss}; --{name} {shown(spec)} chooses it",)


def _loss(p: Problem, chosen: Candidate, other: Candidate) -> str:
    """Say why a candidate that obeys every rule ranks after the chosen one."""
    if not any(p.broken_uses(chosen).values()):
        for entry, use in p.broken_uses(other).items():
            if use:
                return f"{use.evidence} uses {use.name}. {entry.why.rstrip('.')}"
    order = Order(p)
    fields = zip(LOSES.values(), order.rank(chosen), order.rank(other), strict=True)
    return next((words for words, ours, theirs in fields if ours != theirs), "it is no better")


def deviations(p: Problem, c: Candidate) -> Iterator[Deviation]:
    chosen = {"python": c.python.version, "torch": c.build.version, "cuda": p.cuda(c)}
    main, python = p.main_pick(c), c.python.version
    planned = (pick for pick in p.stack(c).picks if pick.goal in p.frameworks.planned)
    yield from filter(None, (lines.deviation(pick, python) for pick in planned))
    for name, version in chosen.items():
        stated = p.stated(name, c.python.version)
        if stated is None or not version or stated.admits(version):
            continue
        if name == "cuda" and c.toolkit and stated.admits(c.toolkit.version):
            continue
        if flag := getattr(p.request, name):
            why = f"--{name} asks for {shown(flag)}"
        elif name == "cuda" and main and not c.build.version:
            why = f"{main.goal.name} {main.build.version} is installed with it"
        elif p.request.prefer == "latest":
            why = "--prefer latest takes the newest that builds"
        else:
            why = _obstacle(p, c, stated)
        yield Deviation(name, stated.spec, version, why)
    for line in p.project.needs.requirements:
        version = p.family_version(line.name, c) if line.name in p.family else ""
        if version and not admits(without_labels(line.spec), version):
            yield Deviation(line.name, line.spec, version, f"it goes with torch {c.build.version}")


def _obstacle(p: Problem, c: Candidate, stated: Statement) -> str:
    """Say what keeps the stated version out.

    Python and CUDA give way to torch, so their reasons may cite it. Its own never cites them.
    """
    forced = Problem(p.project, p.target, p.request, p.kb)
    if stated.name == "torch":
        forced.builds = [b for b in p.builds if stated.admits(b.version)]
        oldest, named = min(p.kb.torches, key=parse), named_versions(stated.spec)
        if not any(map(stated.admits, p.kb.torches)) and all(
            parse(v) <= parse(oldest) for v in named
        ):
            return f"the oldest torch that envsolve plans for is {oldest}"
        if not forced.builds:
            return f"no CUDA build of it is known for {p.target.platform}"
    else:
        forced.builds = [b for b in p.builds if b.version == c.build.version]
        if stated.name == "cuda":
            forced.builds = [b for b in forced.builds if stated.admits(b.cuda)]
        else:
            forced.pythons = [python for python in p.pythons if stated.admits(python.version)]
            absent = [python_source(p, Candidate(c.build, python)) for python in forced.pythons]
            if absent and all(absent):
                return str(absent[-1])
        versions = {python.version for python in forced.pythons}
        if not any(versions.intersection(build.pythons) for build in forced.builds):
            if not c.build.version:
                return f"envsolve plans for no such {stated.name}"
            return f"torch {c.build.version} has no build for it"
    if other := Search(forced).best():
        return _loss(p, c, other)
    # The build that the rules let furthest is the one that the user would have tried.
    kept: list[Rule] = []
    rule = next(tightened(forced, kept, sorted(RULES, key=lambda rule: rule.check in OF_SOURCES)))
    nearest = Search(forced, kept).best()
    assert nearest
    fact = rule.check(forced, nearest) or rule.name
    if rule.check is python_source:
        return f"it is built for Python {', '.join(nearest.build.pythons)}; {fact}"
    return fact


def reasons(p: Problem, c: Candidate) -> dict[str, str]:
    """Return a short reason for each part of the plan, by the part's name."""
    known = p.request.as_of or p.project.date
    dated = f"the repo's date ({known})" if known else ""
    found = {
        "python": _pinned(p, c, "python", c.python.version)
        or ("installed here" if c.python.installed else "")
        or _python_reason(c, dated)
    }
    if c.build.version:
        found["torch"] = _pinned(p, c, "torch", c.build.version) or _torch_reason(p, c, dated)
    goal = dated if p.request.prefer == "faithful" else ""
    found |= {k.goal.name: lines.reason(k, c.python.version, goal) for k in p.stack(c).picks}
    if c.toolkit:
        found["toolkit"] = _pinned(p, c, "cuda", c.toolkit.version) or _toolkit_reason(c)
        if p.own_code != "cuda":
            names = p.companions(Candidate(c.build, c.python)).compiled
            found["toolkit"] += f"; needed by {', '.join(names)}"
    if c.compiler:
        accepted_by = "nvcc and torch accept" if c.toolkit else "torch accepts"
        accepted = f"{accepted_by} it, and " if c.build.version else ""
        found["compiler"] = f"{accepted}no known fault applies"
        if p.runs_compiler and not (c.toolkit or p.built):
            found["compiler"] = "Triton and torch.compile start it as they run"
    if c.toolkit:
        found["archs"] = "; ".join(
            f"for {p.gpu(sm)}" if code == sm else f"{arch_name(code or 0)} code runs on {p.gpu(sm)}"
            for sm, code in p.archs(c.build.version, c.toolkit.version).items()
        )
    return found


def _python_reason(c: Candidate, dated: str) -> str:
    if c.build.version:
        return f"torch {c.build.version} has a build for it, and it suits {dated or 'its time'}"
    return f"it suits the packages and {dated or 'their time'}"


def _toolkit_reason(c: Candidate) -> str:
    if not c.build.version:
        return "it serves this GPU and the packages"
    if c.toolkit and c.toolkit.version == c.build.cuda:
        return "the CUDA that this torch was built with"
    return f"the nearest to torch's CUDA {c.build.cuda} that can be used"


def _pinned(p: Problem, c: Candidate, name: str, version: str) -> str:
    stated = p.stated(name, c.python.version)
    if getattr(p.request, name):
        return f"asked for with --{name}"
    if stated and stated.admits(version) and stated.spec.startswith("=="):
        return f"stated in {stated.evidence}"
    return ""


def _torch_reason(p: Problem, c: Candidate, dated: str) -> str:
    stated = p.stated("torch", c.python.version)
    if c.build.origin == "system":
        return "installed here"
    moved = stated and not stated.admits(c.build.version)
    followed = stated if moved else TorchGoal(p).tested(p.statements("torch", c.python.version))
    if p.request.prefer == "faithful" and not moved:
        if followed and followed.admits(c.build.version):
            return f"stated in {followed.evidence}"
        if held := _held_back(p, c):
            return held
    goal = shown(followed.spec) if followed else dated
    if p.request.prefer != "faithful" or not goal:
        return "the newest that can be built for this GPU"
    if c.build.origin == "pypi" and p.proven(c) and Order(p).lower_bound(c).torch_distance:
        return f"near to {goal}, with a proven toolchain that serves this GPU"
    return f"the nearest to {goal} that can be built for this GPU"


def _held_back(p: Problem, c: Candidate) -> str:
    """Say what the next minor would break, if the repo is of its time or later."""
    minors = (v for v in p.kb.torches if parse(v).release[:2] > parse(c.build.version).release[:2])
    later = min(minors, key=parse, default="")
    if not later or (p.date and p.date < p.kb.torches[later].date):
        return ""
    for limit in preferred(p.project, p.kb):
        fits = [admits(limit.spec, version) for version in (c.build.version, later)]
        if limit.package == "torch" and fits == [True, False]:
            return f"the newest that needs no change: {limit.why}"
    now, then = (
        p.breaking(one, "patch") for one in (c, replace(c, build=replace(c.build, version=later)))
    )
    if hazard := next((hazard for hazard in then if hazard not in now), None):
        return f"from {shown(later)} on, {hazard.file}:{hazard.line} would need a patch"
    return ""


def warnings(p: Problem, c: Candidate, conda: tuple[str, ...]) -> Iterator[str]:
    project, compiler = p.project, c.compiler
    yield from (*project.needs.warnings, *project.builds.warnings)
    yield from (outage.notice for outage in p.request.outages)
    for pick in p.stack(c).picks:
        if warning := lines.warning(pick, p.sms, computes=p.frameworks.computes(pick.goal)):
            yield warning
    for goal in set(p.frameworks.planned).difference(pick.goal for pick in p.stack(c).picks):
        yield f"{goal.name} is not installed: no release of it fits Python {c.python.version}"
    if not (project.needs.uses_torch or project.needs.requirements or project.builds.extensions):
        yield "no requirement, extension or use of torch was found: is this the repo's folder?"
    for script, evidence in project.reach.python_2:
        yield f"{script} will not start: {evidence} is Python 2"
    added = set(map(name_of, p.request.added))
    if orphans := [name for name in project.needs.unknown_imports if name_of(name) not in added]:
        yield f"not installed, as nothing says which package provides them: {', '.join(orphans)}"
    if absent := [s.path for s in project.builds.submodules if s.needed]:
        yield (
            f"submodule {', '.join(absent)} is not checked out, so its code was not read. Setup "
            "fetches it; for a plan that allows for it, run "
            "`git submodule update --init --recursive` and resolve again"
        )
    if compiler and compiler.release.name == "msvc" and not compiler.installed:
        yield (
            f"the build needs {compiler} ({compiler.release.studio}): in the Visual Studio "
            f"Installer, add the component {compiler.release.component}"
        )
    for entry, use in p.broken_uses(c).items():
        where = f"{use.evidence} uses {use.name}" if use else "No such use was found in the repo"
        yield f"{entry.why} {where}."
    yield from (library.advice for library in p.libraries if library.advice)
    for library in (one for one in p.libraries if not one.conda):
        if library.apt:
            programs, package = ", ".join(library.programs), library.apt[0]
            yield f"conda-forge lacks {programs}, which the repo needs: apt install {package}"
        elif not compiler:
            yield "Triton and torch.compile need a C compiler as they run: install gcc"
    if "pypi" not in p.request.sources:
        yield "--sources leaves out pypi, so the repo's requirements must be installed already"
    if c.python.installed and (names := conda or project.builds.conda_packages):
        yield f"the system must also provide: {', '.join(names)}"
    if not p.request.as_of and (project.date_basis or not project.date):
        guess = f"so it is dated {project.date} by {project.date_basis}"
        unknown = "and nothing in it tells its age"
        yield (
            f"the repo has no history of its own, {guess if project.date else unknown}; "
            "--as-of sets the date of its packages"
        )
