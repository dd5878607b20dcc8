"""Whether a written file differs from what a plan gives in a way that matters."""

import contextlib
import json
import re

from envsolve.model.files import decode
from envsolve.model.stored import PLAN_FILE
from envsolve.model.values import without_positions

# What a plan says in words, and its digest of the repo, which follows the README's words too.
_WORDING = ("reasons", "why", "warnings", "note", "scanned")


def is_same(name: str, old: bytes, new: bytes) -> bool:
    if old == new:
        return True
    if name == PLAN_FILE:
        with contextlib.suppress(ValueError):
            first, second = (without_positions(json.loads(decode(x))) for x in (old, new))
            return first == second
    return re.sub(rb"(?m)\r|^@@.*", b"", old) == re.sub(rb"(?m)\r|^@@.*", b"", new)


def _without_wording(value: object) -> object:
    if isinstance(value, dict):
        return {k: _without_wording(v) for k, v in value.items() if k not in _WORDING}
    return list(map(_without_wording, value)) if isinstance(value, list) else value


def is_reworded(name: str, old: bytes, new: bytes) -> bool:
    """Tell whether two texts of a file differ in no more than explanations and comments."""
    if name == PLAN_FILE:
        with contextlib.suppress(ValueError):
            first, second = (without_positions(json.loads(decode(x))) for x in (old, new))
            return _without_wording(first) == _without_wording(second)
    comment = re.compile(rb"(?m)\r|^ *# .*\n")
    return not name.endswith(".patch") and comment.sub(b"", old) == comment.sub(b"", new)
