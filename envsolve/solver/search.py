"""Finding the best candidate that a set of rules leaves, without listing them all."""

import heapq
from collections.abc import Iterable, Iterator

from envsolve.solver.order import Order, Rank
from envsolve.solver.rules import RULES, Rule, Stage
from envsolve.solver.space import Candidate, CompilerChoice, Problem, ToolkitChoice

_Tools = tuple[ToolkitChoice | None, CompilerChoice | None]


class Search:
    def __init__(self, problem: Problem, rules: Iterable[Rule] = RULES) -> None:
        self.p = problem
        self.objectors: set[Rule] = set()  # the rules that have rejected something so far
        self._checks: dict[Stage, list[Rule]] = {}
        for rule in rules:
            self._checks.setdefault(rule.stage, []).append(rule)
        self._tools: dict[tuple[int, str], list[_Tools]] = {}

    def exists(self) -> bool:
        return any(self._obeys("whole", c) for base in self._bases() for c in self._filled(base))

    def best(self) -> Candidate | None:
        order = Order(self.p)
        best: tuple[Rank, Candidate] | None = None
        # Bases come best first, so once a build's best tools are taken or beaten with one Python,
        # its later Pythons can do no better.
        settled: set[tuple[int, str]] = set()
        for bound, base in self._in_order(order):
            if best and best[0] <= bound:
                break
            key = id(base.build), self.p.compiles(base)
            if key in settled:
                continue
            ranked = sorted(((order.rank(c), c) for c in self._filled(base)), key=lambda x: x[0])
            for rank, candidate in ranked:
                if best and best[0] <= rank:
                    break
                if self._obeys("whole", candidate):
                    best = rank, candidate
                    break
            if ranked and best and best[0] <= ranked[0][0]:
                settled.add(key)
        return best[1] if best else None

    def _in_order(self, order: Order) -> Iterator[tuple[Rank, Candidate]]:
        """The bases by rank, each ranked only once its lower bound lets it be next."""
        heap: list[tuple[tuple[object, ...], int, Candidate]]
        heap = [(order.lower_bound(base), place, base) for place, base in enumerate(self._bases())]
        heapq.heapify(heap)
        while heap:
            bound, place, base = heapq.heappop(heap)
            if isinstance(bound, Rank):
                yield bound, base
            else:
                heapq.heappush(heap, (order.rank(base), place, base))

    def _obeys(self, stage: Stage, candidate: Candidate) -> bool:
        for rule in self._checks.get(stage, ()):
            if rule.check(self.p, candidate):
                self.objectors.add(rule)
                return False
        return True

    def _bases(self) -> Iterator[Candidate]:
        for build in self.p.builds:
            if self._obeys("torch", Candidate(build, self.p.pythons[0])):
                bases = (Candidate(build, python) for python in self.p.pythons)
                yield from (base for base in bases if self._obeys("python", base))

    def _filled(self, base: Candidate) -> Iterator[Candidate]:
        """The base with each toolkit and compiler that the rules allow for its torch."""
        compiles = self.p.compiles(base)
        key = id(base.build), compiles
        if key not in self._tools:
            self._tools[key] = [
                (toolkit, compiler)
                for toolkit in (self.p.toolkits if compiles == "cuda" else [None])
                if self._obeys("toolkit", Candidate(base.build, base.python, toolkit))
                for compiler in (self.p.compilers if compiles != "none" else [None])
                if self._obeys("compiler", Candidate(base.build, base.python, toolkit, compiler))
            ]
        return (Candidate(base.build, base.python, *tools) for tools in self._tools[key])
