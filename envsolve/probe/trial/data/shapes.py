"""What a part of an item may be, by its name. A form is a shape as in `arrays`, or a kind of value.

With `i` in front a shape holds labels, and with `b` a mask.
"""

import re
import sys
from typing import Any, Iterable, List

from .. import options, run
from . import arrays, text

# By a part's words, the likelier first.
_BY_WORDS = (
    (r"path|name|file|stem", ["name"]),
    (r"^(index|idx|i|item|\w+_id)\b", ["label"]),
    (r"caption|text|prompt|sentence", ["text", "i 32"]),
    (r"token|_ids|attention", ["i 32"]),
    (r"mask|seg|edge|depth|disp", ["b 1 S S", "i S S", "b S S"]),
    (r"(^|[^a-z])(lr|lq)([^a-z]|$)", ["3 S S", "3 H H", "3 Q Q"]),
    (r"label|target|class|cls|lbl|(^|[^a-z])y([^a-z]|$)", ["label", "i S S", "b 1 S S", "3 S S"]),
    (r"gt", ["3 S S", "b 1 S S", "i S S"]),
    (r"flow", ["2 S S"]),
    (r"audio|wav|signal", ["32000", "1 32000"]),
    (r"mel|spec|fbank", ["80 L", "L 128"]),
    (r"point|pc|cloud|xyz|coord", ["P 3", "3 P"]),
    (r"video|clip|frames", ["3 8 S S", "8 3 S S"]),
    (r"seq|series", ["L W"]),
)
_ANY = ["3 S S", "label", "1 S S", "views", "L W", "W", "L W F", "3 8 S S", "3 L W F", "i 32"]
_SIDES = r"\w*(crop|patch|im|img|image|input|train)_?(size|res\w*)"


def forms(texts: Iterable[str]) -> List[str]:
    named = [f for each in texts for by, found in _BY_WORDS if re.search(by, each) for f in found]
    return list(dict.fromkeys(named + _ANY))


def letters(form: str) -> List[str]:
    return [] if form == "label" else [each for each in form.split() if each not in "ib"]


def is_tensor(form: str) -> bool:
    return form not in ("name", "text", "views")


def item(form: str, number: int) -> Any:
    if form == "views":
        return [item("3 S S", number + 1000 * view) for view in range(2)]
    if form in ("name", "text", "label"):
        return {"name": f"{number:06d}.png", "text": text.sentence(number)}.get(form, number % 2)
    return tensor(form, number)


def tensor(form: str, seed: int) -> Any:
    shape = [_length(letter) for letter in letters(form)]
    if form.endswith("S S"):
        shape[-1] = run.guess("breadth", [0]) or shape[-1]
    values = sys.modules["torch"].as_tensor(arrays.random(seed).rand(*shape)).float()
    kind = form.split()[:1]
    return values.round().long() if kind == ["i"] else values.round() if kind == ["b"] else values


def _length(letter: str) -> int:
    if letter in "SHQ":  # a picture's side, its half and its quarter
        small, large = options.number(_SIDES, 28, 256), options.number(_SIDES, 257, 1100)
        sides = list(dict.fromkeys([*small, 128, *large, 224, 256, 32, 64]))
        return int(run.guess("size", sides)) >> "SHQ".index(letter)
    if letter == "P":
        return int([*options.number(r"n(um)?_?(points?|pts)", 1, 50000), 1024][0])
    return arrays.length(letter)
