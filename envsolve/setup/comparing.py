"""Comparing what probe/trial/recording.py recorded on two stacks."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from envsolve.model.trials import Comparison

# The share of a value's length by which it may differ. Rounding grows on the way back through a
# deep net, and a ReLU near zero falls either way.
_TOLERANCE = {"value": 1e-3, "loss": 1e-3, "gradient": 3e-2, "update": 5e-2}


class _Seen(msgspec.Struct):
    key: str
    kind: str
    name: str
    place: str
    size: int
    numbers: list[float]


def _read(file: Path) -> list[_Seen]:
    return msgspec.convert(json.loads(file.read_bytes()), list[_Seen]) if file.exists() else []


def _gap(ours: Sequence[float], theirs: Sequence[float]) -> float:
    if len(ours) != len(theirs):
        return math.inf
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if math.isfinite(a + b)]
    scale = max(math.hypot(*(a for a, _ in pairs)), math.hypot(*(b for _, b in pairs)))
    return math.hypot(*(a - b for a, b in pairs)) / (scale + 1e-5)


def _joined(seen: list[_Seen]) -> Iterator[_Seen]:
    """One step's gradients count together, as some are zero but for rounding."""
    last = None
    for one in seen:
        if last and one.kind == last.kind == "gradient":
            last.numbers += one.numbers
            last.size += one.size
        else:
            last = one
            yield one


def compare(folder: Path, stack: str) -> Comparison:
    ours, theirs = (list(_joined(_read(folder / f"{n}.json"))) for n in (0, 1))
    by_key = {one.key: one for one in theirs}
    pairs = [(one, by_key[one.key]) for one in ours if one.key in by_key]
    if not pairs or any(one.kind == "loss" and one.key not in by_key for one in ours):
        return Comparison(stack=stack, detail=f"it takes another way through the code on {stack}")
    gaps = [(a, _gap(a.numbers, b.numbers) if a.size == b.size else math.inf) for a, b in pairs]
    parted = [(one, gap) for one, gap in gaps if gap > _TOLERANCE[one.kind]]
    # An index among ties, or memory that was never filled, may differ and change nothing.
    trains = any(one.kind == "loss" for one in ours)
    results = [one for one, _ in parted if one.kind != "value" or one.name == "the result"]
    if not any(one.kind != "value" or not trains for one in results):
        what = "outputs, loss and gradients" if trains else "outputs"
        more = f", but for `{parted[0][0].name}` at {parted[0][0].place}" if parted else ""
        return Comparison(stack=stack, agrees=True, detail=f"{what} agree with {stack}{more}")
    first, gap = parted[0]
    file, _, line = first.place.rpartition(":")
    how = "has another size" if gap == math.inf else f"differs by {gap:.1%}"
    detail = f"it parts from {stack} at {first.place}, where {first.name} {how}"
    return Comparison(stack=stack, agrees=False, file=file, line=int(line or 0), detail=detail)
