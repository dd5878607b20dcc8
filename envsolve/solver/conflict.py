"""Why there is no plan: the few facts that clash, and changes that were tried and work."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from msgspec.structs import replace

from envsolve.solver.rules import RULES, Rule
from envsolve.solver.search import Search
from envsolve.solver.space import Candidate, Problem
from envsolve.target import ALL_SOURCES

_MOST_WAYS = 4


def describe(c: Candidate) -> str:
    parts = [f"Python {c.python.version}", f"torch {c.build.version} (CUDA {c.build.cuda})"]
    parts += [f"nvcc {c.toolkit.version}"] if c.toolkit else []
    return ", ".join([*parts, *([str(c.compiler)] if c.compiler else [])])


def clashing_facts(p: Problem) -> tuple[str, ...]:
    """Drop rules while there is still no candidate; each one left is needed for the refusal."""
    core = list(RULES)
    for rule in reversed(RULES):
        rest = [other for other in core if other is not rule]
        if not Search(p, rest).exists():
            core = rest
    facts = [_objection(p, rule, core) for rule in core]
    return tuple(dict.fromkeys(facts)) or (f"no torch build is known for {p.target.platform}",)


def _objection(p: Problem, rule: Rule, core: list[Rule]) -> str:
    """What the rule says of the most sensible candidate that the rest of the core allows."""
    kept = [other for other in core if other is not rule]
    for other in RULES:
        if other not in core and Search(p, [*kept, other]).exists():
            kept.append(other)
    nearest = Search(p, kept).best()
    assert nearest
    return rule.check(p, nearest) or rule.name


class _Change(NamedTuple):
    advice: str  # `{driver}` stands for the least driver of the plan that it leads to
    part: str  # options, target or project
    fields: dict[str, Any]


def ways_out(p: Problem) -> tuple[str, ...]:
    """The smallest sets of changes after which the solver finds a plan."""
    changes = list(_changes(p))
    for size in (1, 2, 3):
        ways = []
        for chosen in combinations(changes, size):
            changed = _apply(p, chosen)
            if best := Search(changed).best():
                advice = " and ".join(change.advice for change in chosen)
                advice = advice.replace("{driver}", changed.min_driver(best))
                ways.append(f"{advice}: that gives {describe(best)}")
            if len(ways) == _MOST_WAYS:
                break
        if ways:
            return tuple(ways)
    return ()


def _apply(p: Problem, changes: tuple[_Change, ...]) -> Problem:
    parts: dict[str, Any] = {"project": p.project, "target": p.target, "options": p.options}
    for change in changes:
        parts[change.part] = replace(parts[change.part], **change.fields)
    return Problem(facts=p.facts, **parts)


def _changes(p: Problem) -> Iterator[_Change]:
    options, target = p.options, p.target
    if options.strict:
        yield _Change("drop --strict", "options", {"strict": False})
    for flag in ("torch", "python", "cuda", "compiler"):
        if getattr(options, flag):
            yield _Change(f"drop --{flag}", "options", {flag: ""})
    if missing := sorted(ALL_SOURCES - options.sources - {"system", "vendor"}):
        for size in (1, 2):
            for added in combinations(missing, size):
                sources = options.sources | set(added)
                if size == 1 or set(added) == {"nvidia", "pytorch"} or "pypi" in added:
                    advice = f"pass --sources {','.join(sorted(sources))}"
                    yield _Change(advice, "options", {"sources": sources})
    if target.driver:
        yield _Change("update the driver to {driver} or newer", "target", {"driver": ""})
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
