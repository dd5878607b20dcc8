"""What a test says on the machine that the plan is for: Linux or Windows, with an NVIDIA GPU."""

import re
from enum import Enum
from fnmatch import fnmatchcase

from envsolve.model import lazy
from envsolve.scanning.dependencies import cues, specs
from envsolve.scanning.dependencies.shell.state import State

_COUNTS = {"-eq": (0,), "-ne": (-1, 1), "-lt": (-1,), "-le": (-1, 0), "-gt": (1,), "-ge": (0, 1)}
_ALWAYS_SET = lazy.compile(r"CUDA|CONDA|VIRTUAL|NVCC|PYTHON|TORCH|\$_")


class Verdict(Enum):
    YES = "yes"
    NO = "no"
    MAYBE = "maybe"
    WINDOWS = "windows"  # it holds there alone
    NEVER = "never"  # it holds on macOS, or with another maker's GPU or none

    def negated(self) -> "Verdict":
        return {Verdict.YES: Verdict.NO, Verdict.MAYBE: Verdict.MAYBE}.get(self, Verdict.YES)


_ON = {"linux": Verdict.YES, "windows": Verdict.WINDOWS, "other": Verdict.NEVER}


def either(verdicts: list[Verdict]) -> Verdict:
    order = (Verdict.YES, Verdict.MAYBE, Verdict.WINDOWS, Verdict.NO, Verdict.NEVER)
    return min(verdicts, key=order.index, default=Verdict.NO)


def both(verdicts: list[Verdict]) -> Verdict:
    order = (Verdict.NEVER, Verdict.NO, Verdict.WINDOWS, Verdict.MAYBE, Verdict.YES)
    return min(verdicts, key=order.index, default=Verdict.YES)


def judge(state: State, written: list[str]) -> Verdict | None:
    """The verdict of a command that is a test; None for any other command."""
    if written[-1:] == ["]]"] and "[[" not in written:  # the part after && or ||
        written = ["[[", *written]
    if not written or written[0] not in ("!", "[", "[[", "test", "case"):
        line = " ".join(state.text(word) for word in written[:3])
        if re.match(r"(true|:)$|((command -v|which|type|hash) )?(nvcc|nvidia-smi)$", line):
            return Verdict.YES
        return Verdict.NO if line == "false" else None
    if written[0] == "!":
        return (judge(state, [w for w in written if w != "!"]) or Verdict.MAYBE).negated()
    words = [state.text(word) for word in written[1:] if word not in ("]", "]]")]
    if written[0] == "case":
        return either([_equal(state, words[0], pattern) for pattern in words[1:]])
    return _test(state, words[1:]).negated() if words[:1] == ["!"] else _test(state, words)


def by_its_words(words: list[str]) -> Verdict:
    """For a test that cannot be decided, but looks for a platform: `[ -d /opt/rocm ]`."""
    verdict = _ON.get(cues.platform_named(re.sub(r"[\W_]", " ", " ".join(words).lower())))
    denied = re.search(r"!|-z |-ne |= \W?(0|false|off)\b", " ".join(words).lower())
    return Verdict.MAYBE if not verdict else verdict.negated() if denied else verdict


def _test(state: State, words: list[str]) -> Verdict:
    match words:
        case [value] | ["-n", value]:
            return _is_set(value)
        case ["-z", value]:
            return _is_set(value).negated()
        case ["-d" | "-e" | "-f", path]:
            there = state.folders.find(path, lambda _: True) and not path.startswith("/")
            return Verdict.YES if there and words[0] == "-f" else Verdict.MAYBE
        case [left, "=" | "==" | "=~", right]:
            return _equal(state, left, f"*{right.strip('^$')}*" if words[1] == "=~" else right)
        case [left, "!=", right]:
            return _equal(state, left, right).negated()
        case [left, how, right] if how in _COUNTS and re.fullmatch(
            r"\d{1,9} \d{1,9}", f"{left} {right}"
        ):
            sign = (int(left) > int(right)) - (int(left) < int(right))
            return Verdict.YES if sign in _COUNTS[how] else Verdict.NO
    return Verdict.MAYBE


def _is_set(value: str) -> Verdict:
    if "$" not in value:
        return Verdict.YES if value else Verdict.NO
    if _ALWAYS_SET.search(value):
        return Verdict.YES
    return Verdict.NO if re.fullmatch(r"\$[A-Z]\w*", value) else Verdict.MAYBE


def _equal(state: State, value: str, pattern: str) -> Verdict:
    if "$" in pattern or pattern.count("*") > 4:
        return Verdict.MAYBE
    if "$" not in value:
        return Verdict.YES if fnmatchcase(value, pattern) else Verdict.NO
    if platform := cues.platform_named(pattern.lower()):
        return _ON[platform]
    unset = _is_set(value) == Verdict.NO and value[1:] not in state.variables
    if unset and pattern.lower() in ("1", "true", "yes", "on"):  # a switch that the user may set
        return Verdict.NO
    # Of the branches for several versions, the one for the version that the authors ask for.
    subject = next((name for name in ("cuda", "torch") if name in value.lower()), "")
    pins = (
        specs.pinned(c.statement.spec)
        for c in state.found.claims[:50]
        if c.statement.name == subject
    )
    start = pattern.rstrip(".*") + "."
    return Verdict.YES if any(f"{pin}.".startswith(start) for pin in pins) else Verdict.MAYBE
