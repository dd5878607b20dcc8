"""The parts of a requirement line. Lines of conda, of locks and of uv's messages serve too."""

import re
from collections.abc import Iterable, Mapping

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envsolve.model.versions import admits, parse

FAMILY = ("torch", "torchvision", "torchaudio")
_LINE = re.compile(r"(?P<name>[\w.-]*)(?P<extras>\[.*?\]|)\s*(?:@.*)?(?P<spec>[^;]*)")


def _parts(line: str) -> re.Match[str]:
    found = _LINE.match(line)
    assert found  # it matches any text
    return found


def name_of(line: str) -> str:
    return canonicalize_name(_parts(line)["name"])


def spec_of(line: str) -> str:
    """Empty for a URL."""
    return _parts(line)["spec"].strip()


def with_spec(line: str, spec: str) -> str:
    return _parts(line)["name"] + _parts(line)["extras"] + spec


def renamed(line: str, name: str) -> str:
    return name + line.removeprefix(_parts(line)["name"])


def torch_pages(index: str, lines: Iterable[str]) -> list[str]:
    """As pages of links, PyTorch's index serves torch and shadows nothing else on PyPI."""
    names = set(map(name_of, lines))
    return [f"--find-links {index}/{name}/" for name in FAMILY if index and name in names]


def order(version: str) -> Version:
    """A key that sorts versions, without a label such as +cu118. An invalid one sorts first."""
    try:
        return parse(version.partition("+")[0])
    except InvalidVersion:
        return parse("0")


def rules_out(spec: str, version: str) -> bool:
    """Whether `version` is known to be outside `spec`, whatever labels the two have."""
    try:
        return not admits(re.sub(r"\+[\w.]+", "", spec), version.partition("+")[0])
    except ValueError:  # old releases have versions and specs that today's rules refuse
        return False


def violates(line: str, versions: Mapping[str, str]) -> bool:
    """Whether the package of `line` is among `versions`, at one that the line rules out."""
    return rules_out(spec_of(line), versions.get(name_of(line), ""))


def anchor(spec: str) -> str:
    """The version that a relaxed `spec` stays nearest to: the highest that it names."""
    return max(re.findall(r"(?:[<>]=?|[=~]=)\s*(\d[\w.]*\w|\d)", spec), key=order, default="0")


def series(version: str) -> str:
    """`version` and the later patches of its minor release."""
    return f">={version},<{order(version).major}.{order(version).minor + 1}"
