"""Why there is no plan: the few facts that clash, and changes that were tried and work."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from envsolve.model.values import Origin
from envsolve.model.versions import parse
from envsolve.solver.rules import RULES, Rule
from envsolve.solver.search import Search, tightened
from envsolve.solver.space import Candidate, Problem

_MOST_WAYS = 4


def describe(c: Candidate) -> str:
    parts = [f"Python {c.python.version}", f"torch {c.build.version} (CUDA {c.build.cuda})"]
    parts += [f"nvcc {c.toolkit.version}"] if c.toolkit else []
    return ", ".join([*parts, *([str(c.compiler)] if c.compiler else [])])


def clashing_facts(p: Problem) -> tuple[str, ...]:
    """Drop rules while there is still no candidate; each one left is needed for the refusal."""
    core = list(RULES)
    for rule in (None, *reversed(RULES)):
        search = Search(p, [other for other in core if other is not rule])
        if (rule is None or rule in core) and not search.exists():
            core = [other for other in core if other in search.objectors]
    facts = [_objection(p, rule, core) for rule in core]
    if len(core) <= 1:
        facts.append(f"nothing that the knowledge base has for {p.target.platform} gets past that")
    return tuple(dict.fromkeys(facts))


def _objection(p: Problem, rule: Rule, core: list[Rule]) -> str:
    """What the rule says of the most sensible candidate that the rest of the core allows."""
    kept = [other for other in core if other is not rule]
    list(tightened(p, kept, (other for other in RULES if other not in core)))
    nearest = Search(p, kept).best()
    assert nearest
    return rule.check(p, nearest) or rule.name


class _Change(NamedTuple):
    advice: str
    part: str  # request, target or project
    fields: dict[str, Any]


def ways_out(p: Problem) -> tuple[str, ...]:
    """The smallest sets of changes after which the solver finds a plan."""
    changes = list(_changes(p))
    for size in (1, 2, 3):
        # Changes to one field come mildest first, so the first that works is the one to offer.
        ways: dict[frozenset[str], str] = {}
        for chosen in combinations(changes, size):
            fields = [name for change in chosen for name in change.fields]
            key = frozenset(c.advice if "gpus" in c.fields else str([*c.fields]) for c in chosen)
            if len(set(fields)) < size or key in ways or len(ways) == _MOST_WAYS:
                continue
            if best := Search(_apply(p, chosen)).best():
                advice = " and ".join(change.advice for change in chosen)
                ways[key] = f"{advice}: that gives {describe(best)}"
        if ways:
            return tuple(ways.values())
    return ()


def _apply(p: Problem, changes: tuple[_Change, ...]) -> Problem:
    parts: dict[str, Any] = {"project": p.project, "target": p.target, "request": p.request}
    for change in changes:
        parts[change.part] = replace(parts[change.part], **change.fields)
    return Problem(kb=p.kb, **parts)


def _changes(p: Problem) -> Iterator[_Change]:
    request, target = p.request, p.target
    if request.strict:
        yield _Change("drop --strict", "request", {"strict": False})
    for flag in ("torch", "python", "cuda", "compiler"):
        if getattr(request, flag):
            yield _Change(f"drop --{flag}", "request", {flag: ""})
    for added in (set(), {"pytorch"}, {"nvidia"}, {"pytorch", "nvidia"}):
        sources = cast(frozenset[Origin], request.sources | {"pypi", "conda-forge"} | added)
        if sources != request.sources:
            advice = f"pass --sources {','.join(sorted(sources))}"
            yield _Change(advice, "request", {"sources": sources})
    drivers = {*map(p.driver_for, p.kb.cudas.values()), *p.gpu_drivers.values()}
    for least in sorted(drivers, key=parse):
        if target.driver and parse(least) > parse(target.driver):
            yield _Change(f"update the driver to {least} or newer", "target", {"driver": least})
    if target.glibc:
        advice = "build in a container with another glibc (see --glibc)"
        yield _Change(advice, "target", {"glibc": ""})
    for gpu in target.gpus if len(p.sms) > 1 else ():
        yield _Change(f"plan for {p.gpu(gpu.sm)} alone", "target", {"gpus": (gpu,)})
    stuck = [h for h in p.project.builds.hazards if h.active and h.remedy == "none"]
    if stuck:
        rest = tuple(h for h in p.project.builds.hazards if h not in stuck)
        places = list(dict.fromkeys(f"{h.file}:{h.line}" for h in stuck))
        advice = f"rewrite {', '.join(places[:3])}{' and more' if places[3:] else ''} by hand"
        yield _Change(advice, "project", {"builds": replace(p.project.builds, hazards=rest)})
