"""What a test says on the machine that the plan is for: Linux or Windows, with an NVIDIA GPU."""

import operator
import re
from enum import Enum
from fnmatch import fnmatchcase

from envsolve.model import lazy
from envsolve.scanning.dependencies import cues, specs
from envsolve.scanning.dependencies.shell.state import State

_ALWAYS_SET = lazy.compile(r"CUDA|CONDA|VIRTUAL|NVCC|PYTHON|TORCH|\$_")


class Truth(Enum):
    """Whether a test holds."""

    YES = "yes"
    NO = "no"
    MAYBE = "maybe"
    WINDOWS = "windows"  # it holds there alone
    NEVER = "never"  # it holds on macOS, or with another maker's GPU or none

    def negated(self) -> "Truth":
        return {Truth.YES: Truth.NO, Truth.MAYBE: Truth.MAYBE}.get(self, Truth.YES)


_ON = {"linux": Truth.YES, "windows": Truth.WINDOWS, "other": Truth.NEVER}


def either(truths: list[Truth]) -> Truth:
    order = (Truth.YES, Truth.MAYBE, Truth.WINDOWS, Truth.NO, Truth.NEVER)
    return min(truths, key=order.index, default=Truth.NO)


def both(truths: list[Truth]) -> Truth:
    order = (Truth.NEVER, Truth.NO, Truth.WINDOWS, Truth.MAYBE, Truth.YES)
    return min(truths, key=order.index, default=Truth.YES)


def judge(state: State, written: list[str]) -> Truth | None:
    """The truth of a command that is a test; None for any other command."""
    if written[-1:] == ["]]"] and "[[" not in written:  # the part after && or ||
        written = ["[[", *written]
    if not written or written[0] not in ("!", "[", "[[", "test", "case"):
        line = " ".join(state.text(word) for word in written[:3])
        if re.match(r"(true|:)$|((command -v|which|type|hash) )?(nvcc|nvidia-smi)$", line):
            return Truth.YES
        return Truth.NO if line == "false" else None
    if written[0] == "!":
        return (judge(state, [w for w in written if w != "!"]) or Truth.MAYBE).negated()
    words = [state.text(word) for word in written[1:] if word not in ("]", "]]")]
    if written[0] == "case":
        return either([_equal(state, words[0], pattern) for pattern in words[1:]])
    return _test(state, words[1:]).negated() if words[:1] == ["!"] else _test(state, words)


def by_its_words(words: list[str]) -> Truth:
    """Judge a test that cannot be decided by the platform that it names: `[ -d /opt/rocm ]`."""
    truth = _ON.get(cues.platform_named(re.sub(r"[\W_]", " ", " ".join(words).lower())))
    denied = re.search(r"!|-z |-ne |= \W?(0|false|off)\b", " ".join(words).lower())
    if truth is None:
        return Truth.MAYBE
    return truth.negated() if denied else truth


def _test(state: State, words: list[str]) -> Truth:
    match words:
        case [value] | ["-n", value]:
            return _is_set(value)
        case ["-z", value]:
            return _is_set(value).negated()
        case ["-d" | "-e" | "-f", path]:
            there = state.folders.find(path, lambda _: True) and not path.startswith("/")
            return Truth.YES if there and words[0] == "-f" else Truth.MAYBE
        case [left, "=" | "==" | "=~", right]:
            return _equal(state, left, f"*{right.strip('^$')}*" if words[1] == "=~" else right)
        case [left, "!=", right]:
            return _equal(state, left, right).negated()
        case [left, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge" as how, right]:
            if re.fullmatch(r"\d{1,9} \d{1,9}", f"{left} {right}"):
                holds = getattr(operator, how[1:])(int(left), int(right))
                return Truth.YES if holds else Truth.NO
    return Truth.MAYBE


def _is_set(value: str) -> Truth:
    if "$" not in value:
        return Truth.YES if value else Truth.NO
    if _ALWAYS_SET.search(value):
        return Truth.YES
    return Truth.NO if re.fullmatch(r"\$[A-Z]\w*", value) else Truth.MAYBE


def _equal(state: State, value: str, pattern: str) -> Truth:
    if "$" in pattern or pattern.count("*") > 4:
        return Truth.MAYBE
    if "$" not in value:
        return Truth.YES if fnmatchcase(value, pattern) else Truth.NO
    if platform := cues.platform_named(pattern.lower()):
        return _ON[platform]
    unset = _is_set(value) == Truth.NO and value[1:] not in state.variables
    if unset and pattern.lower() in ("1", "true", "yes", "on"):  # a switch that the user may set
        return Truth.NO
    # Of the branches for several versions, the one for the version that the authors ask for.
    subject = next((name for name in ("cuda", "torch") if name in value.lower()), "")
    stated = (claim.statement for claim in state.found.claims[:50])
    pins = (specs.pinned(statement.spec) for statement in stated if statement.name == subject)
    start = pattern.rstrip(".*") + "."
    return Truth.YES if any(f"{pin}.".startswith(start) for pin in pins) else Truth.MAYBE
