"""The toolsets that would do as well as the planned one, which the machine may not have."""

from itertools import groupby, pairwise

from msgspec.structs import replace

from envsolve.model.specs import named_versions
from envsolve.model.versions import admits, parse
from envsolve.solver.rules import RULES
from envsolve.solver.space import Candidate, CompilerChoice, Problem


def msvc_spans(p: Problem, c: Candidate) -> tuple[tuple[str, str], ...]:
    """Return the versions of cl that will do, each span from its first up to its stop."""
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
