"""Finding the best candidate that a set of rules leaves, without listing them all."""

import heapq
import itertools
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from envsolve.solver.order import Order, Rank
from envsolve.solver.rules import RULES, Rule, Stage
from envsolve.solver.space import Candidate, CompilerChoice, Problem, PythonChoice, ToolkitChoice

_ANY_PYTHON = PythonChoice("")


class Search:
    """A candidate grows in stages: a torch build, a Python, a toolkit, a compiler."""

    def __init__(self, problem: Problem, rules: Iterable[Rule] = RULES) -> None:
        self.p = problem
        self.rejecting: set[Rule] = set()  # the rules that have rejected something so far
        self._checks: dict[Stage, list[Rule]] = {}
        for rule in rules:
            self._checks.setdefault(rule.stage, []).append(rule)
        self._early = [rule for rule in self._checks.get("whole", ()) if rule.early]
        # The tools that the rules allow for a build are the same for each of its Pythons.
        self._toolkits: dict[tuple[int, str], list[ToolkitChoice | None]] = {}
        self._compilers: dict[tuple[int, str, int], list[CompilerChoice | None]] = {}

    def exists(self) -> bool:
        return self.any() is not None

    def any(self) -> Candidate | None:
        bases = (base for build in self._builds() for base in self._with_python(build))
        partials = (partial for base in bases for partial in self._with_toolkit(base))
        return next((whole for partial in partials for whole in self._with_compiler(partial)), None)

    def best(self) -> Candidate | None:
        """Search best first: no candidate ranks before the one that it grew from."""
        order, places = Order(self.p), itertools.count()
        # Each stage grows a candidate, or only weighs it more closely.
        stages = (
            (self._with_python, order.lower_bound),
            (lambda base: [base], order.rank),
            (self._with_toolkit, order.rank),
            (self._with_compiler, order.rank),
        )
        heap: list[tuple[Rank, int, int, Candidate]]
        heap = [(order.build_bound(build), next(places), 0, build) for build in self._builds()]
        heapq.heapify(heap)
        while heap:
            _, _, stage, candidate = heapq.heappop(heap)
            if stage == len(stages):
                return candidate
            grow, weigh = stages[stage]
            for grown in grow(candidate):
                heapq.heappush(heap, (weigh(grown), next(places), stage + 1, grown))
        return None

    def _obeys(self, stage: Stage, candidate: Candidate) -> bool:
        passes = self._passes(self._checks.get(stage, ()), candidate)
        if passes and stage in ("torch", "toolkit"):  # the verdict is to hold for every Python
            return self._passes(self._early, replace(candidate, python=_ANY_PYTHON))
        return passes

    def _passes(self, rules: Iterable[Rule], candidate: Candidate) -> bool:
        for rule in rules:
            if rule.check(self.p, candidate):
                self.rejecting.add(rule)
                return False
        return True

    def _builds(self) -> Iterator[Candidate]:
        return (Candidate(build, _ANY_PYTHON) for build in self.p.builds)

    def _with_python(self, c: Candidate) -> Iterator[Candidate]:
        pythons = self.p.pythons if self._obeys("torch", c) else ()
        bases = (Candidate(c.build, python) for python in pythons)
        return (base for base in bases if self._obeys("python", base))

    def _with_toolkit(self, c: Candidate) -> list[Candidate]:
        compiles = self.p.compiles(c)
        key = id(c.build), compiles
        if key not in self._toolkits:
            self._toolkits[key] = [
                toolkit
                for toolkit in (self.p.toolkits if compiles == "cuda" else [None])
                if self._obeys("toolkit", Candidate(c.build, c.python, toolkit))
            ]
        return [Candidate(c.build, c.python, toolkit) for toolkit in self._toolkits[key]]

    def _with_compiler(self, c: Candidate) -> Iterator[Candidate]:
        compiles = self.p.compiles(c)
        key = id(c.build), compiles, id(c.toolkit)
        if key not in self._compilers:
            self._compilers[key] = [
                compiler
                for compiler in (self.p.compilers if compiles != "none" else [None])
                if self._obeys("compiler", Candidate(c.build, c.python, c.toolkit, compiler))
            ]
        wholes = (Candidate(c.build, c.python, c.toolkit, one) for one in self._compilers[key])
        return (whole for whole in wholes if self._obeys("whole", whole))


def tightened(p: Problem, rules: list[Rule], more: Iterable[Rule]) -> Iterator[Rule]:
    """Add to `rules`, in turn, each of `more` that leaves a candidate. Yields those that do not."""
    example = Search(p, rules).any()
    for rule in more:
        found = (
            example if example and not rule.check(p, example) else Search(p, [*rules, rule]).any()
        )
        if found:
            example = found
            rules.append(rule)
        else:
            yield rule
