"""Learning what a script does with each toolchain, by following it with several."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Literal, get_args

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model.project import Hazard, Span
from envsolve.model.versions import minor, parse
from envsolve.scanning.builds.python.model import Trace

_STRIDE = 8  # between two releases this close that agree, nothing is taken to change

Axis = Literal["torch", "cuda"]
Finder = Callable[[Trace], list[Hazard]]


def releases(name: Axis) -> list[str]:
    """Return the known minors of torch or CUDA, oldest first."""
    known = Knowledge().torches if name == "torch" else Knowledge().cudas
    return sorted(set(map(minor, known)), key=parse)


def hazards_by_toolchain(trace: Trace, find: Finder) -> list[Hazard]:
    """Return what `find` sees with any toolchain, each with the versions and system it needs."""
    find = partial(_whatever_the_gpu, find)
    found = _by_version(trace, find)
    if "windows" not in trace.asked:
        return found
    on_windows = _by_version(trace.under(windows=True), find)
    return [
        *(h if h in on_windows else replace(h, platform="linux") for h in found),
        *(replace(h, platform="win") for h in on_windows if h not in found),
    ]


def _whatever_the_gpu(find: Finder, trace: Trace) -> list[Hazard]:
    found, other = find(trace), trace.with_other_gpu()
    fixed = found if other is trace else find(other)
    return [hazard for hazard in found if not hazard.archs or hazard in fixed]


def _by_version(trace: Trace, find: Finder) -> list[Hazard]:
    axes = [_spans(trace, find, name) for name in get_args(Axis) if name in trace.asked]
    if not axes:
        return find(trace)
    found = []
    for hazard in dict.fromkeys(hazard for axis in axes for hazard in axis):
        for spans in itertools.product(*(axis[hazard] for axis in axes if hazard in axis)):
            bounded = tuple(span for span in spans if span.first or span.stop)
            found.append(replace(hazard, spans=(bounded,)) if bounded else hazard)
    return found


def _spans(trace: Trace, find: Finder, name: Axis) -> dict[Hazard, list[Span]]:
    versions = releases(name)

    @cache
    def at(index: int) -> list[Hazard]:
        return find(trace.under(**{name: versions[index]}))

    def changes(low: int, high: int) -> Iterator[int]:
        if high - low > _STRIDE or at(low) != at(high):
            if high - low == 1:
                yield high
            else:
                yield from changes(low, (low + high) // 2)
                yield from changes((low + high) // 2, high)

    spans: dict[Hazard, list[Span]] = {}
    for index in (0, *changes(0, len(versions) - 1)):
        version = versions[index] if index else ""
        for hazard in dict.fromkeys([*spans, *at(index)]):
            known = spans.setdefault(hazard, [])
            is_open = bool(known) and not known[-1].stop
            if hazard in at(index) and not is_open:
                known.append(Span(name, version))
            elif hazard not in at(index) and is_open:
                known[-1] = replace(known[-1], stop=version)
    return spans


def describe(spans: tuple[Span, ...]) -> str:
    """Return words such as `CUDA 11.8 or later`."""
    words = []
    for span in spans:
        name = "CUDA" if span.name == "cuda" else "torch"
        open_ended = f"{span.first} or later" if span.first else f"before {span.stop}"
        closed = span.first and span.stop and f"from {span.first} and before {span.stop}"
        words.append(f"{name} {closed or open_ended}")
    return " with ".join(words)
