"""Reading requirement lines and comparing versions, without `packaging`. Written by envsolve."""

import operator
import re
from typing import Iterable, List, Mapping, Optional, Tuple

FAMILY = ("torch", "torchvision", "torchaudio")
_LINE = re.compile(r"([\w.-]*)(\[.*?\])?\s*(@.*)?([^;]*)")
_VERSION = re.compile(r"v?(?:\d+!)?(\d+(?:\.\d+)*)?[._-]?(dev|a|b|rc|post)?(\d*)")
_PHASES = ("dev", "a", "b", "rc", None, "post")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _parts(pattern: "re.Pattern[str]", text: str) -> Tuple[Optional[str], ...]:
    found = pattern.match(text)
    assert found  # both patterns match any text
    return found.groups()


def name_of(line: str) -> str:
    return re.sub(r"[-_.]+", "-", _parts(_LINE, line)[0] or "").lower()


def spec_of(line: str) -> str:
    """Empty for a URL."""
    return (_parts(_LINE, line)[3] or "").strip()


def with_spec(line: str, spec: str) -> str:
    return "".join(filter(None, _parts(_LINE, line)[:2])) + spec


def renamed(line: str, name: str) -> str:
    return re.sub(r"^[\w.-]+", name, line)


def torch_pages(index: str, lines: Iterable[str]) -> List[str]:
    """As pages of links, PyTorch's index serves torch and shadows nothing else on PyPI."""
    names = set(map(name_of, lines))
    return [f"--find-links {index}/{name}/" for name in FAMILY if index and name in names]


def _release(version: str) -> Tuple[int, ...]:
    return tuple(map(int, (_parts(_VERSION, version)[0] or "0").split("."))) + (0,) * 8


def order(version: str) -> Tuple[Tuple[int, ...], int, int]:
    """A key that sorts versions. A local part such as `+cu118` does not count."""
    _, phase, number = _parts(_VERSION, version)
    return _release(version)[:8], _PHASES.index(phase), int(number or 0)


def admits(spec: str, version: str) -> bool:
    for sign, named in re.findall(r"([<>=!~]=?)=?\s*([^\s,]+)", spec):
        shared = re.sub(r"\.?[a-z].*", "", named).count(".")
        in_series = _release(version)[:shared] == _release(named)[:shared]
        if sign == "~=":
            fits = in_series and order(version) >= order(named)
        elif sign in _COMPARE:
            fits = _COMPARE[sign](order(version), order(named))
        else:
            same = in_series if named.endswith("*") else order(version) == order(named)
            fits = same == (sign == "==")
        if not fits:
            return False
    return True


def violates(line: str, versions: Mapping[str, str]) -> bool:
    """Whether the package of `line` is among `versions`, at one that the line rules out."""
    version = versions.get(name_of(line))
    return bool(version and not admits(spec_of(line), version))


def anchor(spec: str) -> str:
    """The version that a relaxed `spec` stays nearest to: the highest that it names."""
    return max(re.findall(r"(?:[<>]=?|[=~]=)\s*(\d[\w.]*\w|\d)", spec), key=order, default="0")


def series(version: str) -> str:
    """`version` and the later patches of its minor release."""
    major, minor = _release(version)[:2]
    return f">={version},<{major}.{minor + 1}"
