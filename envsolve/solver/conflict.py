"""Why there is no plan: the few facts that clash, and changes that were tried and work."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from msgspec.structs import replace

from envsolve.model.plan import Gpu
from envsolve.model.versions import parse
from envsolve.solver.frameworks.goal import Goal
from envsolve.solver.rules import RULES, Rule, framework_exists
from envsolve.solver.search import Search, tightened
from envsolve.solver.space import Candidate, Problem

_MOST_WAYS = 4


def describe(p: Problem, c: Candidate) -> str:
    parts = [f"Python {c.python.version}"]
    if c.build.version:
        parts.append(f"torch {c.build.version} (CUDA {c.build.cuda})")
    parts += (f"{pick.goal.name} {pick.build.version}" for pick in p.stack(c).picks)
    if c.toolkit:
        parts.append(f"nvcc {c.toolkit.version}")
    if c.compiler:
        parts.append(str(c.compiler))
    return ", ".join(parts)


def clashing_facts(p: Problem) -> tuple[str, ...]:
    """Return the facts of a smallest set of rules that leaves no candidate."""
    core = list(RULES)
    for rule in (None, *reversed(RULES)):
        search = Search(p, [other for other in core if other is not rule])
        if (rule is None or rule in core) and not search.exists():
            core = [other for other in core if other in search.rejecting]
    facts = [_rejection(p, rule, core) for rule in core]
    if len(core) <= 1 and not any(rule.check is framework_exists for rule in core):
        facts.append(f"nothing that the knowledge base has for {p.target.platform} gets past that")
    return tuple(dict.fromkeys(facts))


def _rejection(p: Problem, rule: Rule, core: list[Rule]) -> str:
    """Return what the rule says of the best candidate that the rest of the core allows."""
    kept = [other for other in core if other is not rule]
    list(tightened(p, kept, (other for other in RULES if other not in core)))
    nearest = Search(p, kept).best()
    assert nearest
    return rule.check(p, nearest) or rule.name


class _WayOut(NamedTuple):
    advice: str
    part: Literal["request", "target", "builds"]
    field: str
    value: object


def ways_out(p: Problem) -> tuple[str, ...]:
    """Return the smallest sets of changes after which the solver finds a plan."""
    if p.frameworks.main and p.frameworks.main.refusal():
        return (*_smallest_changes(p), *other_machines(p), *_on_the_cpu(p, p.frameworks.main))
    return _smallest_changes(p)


def other_machines(p: Problem, *, whole: str = "") -> Iterator[str]:
    """Yield the cards and systems that have a plan; with `whole`, one that has that package."""

    def would_do(**fields: object) -> bool:
        other = Problem(p.project, replace(p.target, driver="", **fields), p.request, p.kb)
        return _has(other, whole) if whole else Search(other).exists()

    cards = [
        card
        for sm, known in sorted(p.kb.architectures.items())
        if known.cards and not known.platform and would_do(gpus=(Gpu(f"sm_{sm}", sm),))
        for card in known.cards
    ]
    if cards:
        yield f"use one of these cards: {', '.join(cards)}"
    if p.target.platform == "win-64" and would_do(platform="linux-64"):
        yield "use WSL 2, and run envsolve inside it"


def other_torch(p: Problem, package: str) -> Iterator[str]:
    """Yield the oldest torch whose plan has that package."""
    for version in sorted(p.kb.torches, key=parse) if "torch" in p.wanted else ():
        request = replace(p.request, torch=f"=={version}")
        if _has(Problem(p.project, p.target, request, p.kb), package):
            yield f"pass --torch {version}: {package} can be had for that"
            return


def _has(p: Problem, package: str) -> bool:
    best = Search(p).best()
    return best is not None and package in p.companions(best).specs


def _on_the_cpu(p: Problem, goal: Goal) -> Iterator[str]:
    cpu = next(iter(goal.signs.cpu_packages), f"{goal.name}[cpu]")
    on_cpu = replace(p.request, added=(*p.request.added, cpu))
    if Search(Problem(p.project, p.target, on_cpu, p.kb)).exists():
        yield f"pass --with {shlex.quote(cpu)}: that runs it on the CPU"


def _smallest_changes(p: Problem) -> tuple[str, ...]:
    options = list(_options(p))
    for size in (1, 2, 3):
        # Changes to one field come mildest first, so the first that works is the one to offer.
        ways: dict[frozenset[str], str] = {}
        for chosen in combinations(options, size):
            key = frozenset(way.advice if way.field == "gpus" else way.field for way in chosen)
            is_distinct = len({way.field for way in chosen}) == size
            if not is_distinct or key in ways or len(ways) == _MOST_WAYS:
                continue
            changed = _changed(p, chosen)
            if best := Search(changed).best():
                advice = " and ".join(way.advice for way in chosen)
                ways[key] = f"{advice}: that gives {describe(changed, best)}"
        if ways:
            return tuple(ways.values())
    return ()


def _changed(p: Problem, ways: Sequence[_WayOut]) -> Problem:
    def fields(part: str) -> dict[str, object]:
        return {way.field: way.value for way in ways if way.part == part}

    project = replace(p.project, builds=replace(p.project.builds, **fields("builds")))
    target, request = replace(p.target, **fields("target")), replace(p.request, **fields("request"))
    return Problem(project, target, request, p.kb)


def _options(p: Problem) -> Iterator[_WayOut]:
    request, target = p.request, p.target
    if request.strict:
        yield _WayOut("drop --strict", "request", "strict", False)
    for flag in ("torch", "python", "cuda", "compiler"):
        if getattr(request, flag):
            yield _WayOut(f"drop --{flag}", "request", flag, "")
    for added in ((), ("pytorch",), ("nvidia",), ("pytorch", "nvidia")):
        sources = request.sources.union(("pypi", "conda-forge"), added)
        if sources != request.sources:
            advice = f"pass --sources {','.join(sorted(sources))}"
            yield _WayOut(advice, "request", "sources", sources)
    drivers = {*map(p.driver_for, p.kb.cudas.values()), *p.gpu_drivers.values()}
    is_jetson = any(p.kb.architectures[sm].isolated for sm in p.sms if sm in p.kb.architectures)
    update = "install a JetPack with driver" if is_jetson else "update the driver to"
    for least in sorted(drivers, key=parse):
        if target.driver and parse(least) > parse(target.driver):
            yield _WayOut(f"{update} {least} or newer", "target", "driver", least)
    if target.glibc:
        advice = "build in a container with another glibc (see --glibc)"
        yield _WayOut(advice, "target", "glibc", "")
    if len(p.sms) > 1:
        for gpu in target.gpus:
            yield _WayOut(f"plan for {p.gpu(gpu.sm)} alone", "target", "gpus", (gpu,))
    builds = p.project.builds
    if stuck := [h for h in builds.hazards if h.active and h.remedy == "none"]:
        rest = tuple(h for h in builds.hazards if h not in stuck)
        places = list(dict.fromkeys(f"{h.file}:{h.line}" for h in stuck))
        advice = f"rewrite {', '.join(places[:3])}{' and more' if places[3:] else ''} by hand"
        yield _WayOut(advice, "builds", "hazards", rest)
