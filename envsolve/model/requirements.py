"""The parts of a requirement line.

conda's specs and the lines of locks and of uv's messages are read too, which `packaging` refuses.
"""

import re
from collections.abc import Iterable, Mapping

from packaging.utils import canonicalize_name

from envsolve.model.versions import both, rules_out, simplified

FAMILY = ("torch", "torchvision", "torchaudio")
_LINE = re.compile(r"(?P<name>[\w.-]*)(?P<extras>\[.*?\]|)\s*(?:@.*)?(?P<spec>[^;]*)")


def _parts(line: str) -> re.Match[str]:
    found = _LINE.match(line)
    assert found  # it matches any text
    return found


def name_of(line: str) -> str:
    return canonicalize_name(_parts(line)["name"])


def spec_of(line: str) -> str:
    """Return its version spec, which is empty for a URL."""
    return _parts(line)["spec"].strip()


def spec_for(name: str, lines: Iterable[str]) -> str:
    """Return the spec that `lines` make together for one package."""
    return both(*(spec_of(line) for line in lines if name_of(line) == name))


def with_spec(line: str, spec: str) -> str:
    return _parts(line)["name"] + _parts(line)["extras"] + spec


def simplified_line(line: str) -> str:
    return line if " @ " in line else with_spec(line, simplified(spec_of(line)))


def renamed(line: str, name: str) -> str:
    return name + line.removeprefix(_parts(line)["name"])


def versions_of(pins: Iterable[str]) -> dict[str, str]:
    """Return the version of each pin, which is empty for a URL."""
    return {name_of(line): spec_of(line).lstrip("=") for line in pins}


def violates(line: str, versions: Mapping[str, str]) -> bool:
    """Tell whether the package of `line` is among `versions`, at one that the line rules out."""
    return rules_out(spec_of(line), versions.get(name_of(line), ""))


def torch_pages(index: str, lines: Iterable[str]) -> list[str]:
    """Return PyTorch's index as pages of links, so that it shadows no other package on PyPI."""
    names = set(map(name_of, lines))
    return [f"--find-links {index}/{name}/" for name in FAMILY if index and name in names]


def channels_for(channels: Iterable[str], specs: Iterable[str]) -> tuple[str, ...]:
    """Return `channels`, then those that a conda spec such as `aihabitat::habitat-sim` names."""
    named = (spec.rpartition("::")[0] for spec in specs if "::" in spec)
    return tuple(dict.fromkeys((*channels, *named)))
