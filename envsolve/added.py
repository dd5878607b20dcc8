"""OUT/added.txt: the user's own requirements. `add` writes it, and every plan reads it."""

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envsolve.errors import InputError
from envsolve.files import decode

FILE = "added.txt"
_HEAD = "# Your own requirements, one a line. Every plan here includes them."


def _bare(line: str) -> str:
    return re.sub(r"(^|\s)#.*", "", line).strip()


def _name(line: str, where: str = "") -> str:
    try:
        return canonicalize_name(Requirement(line).name)
    except InvalidRequirement:
        raise InputError(
            f"{where}{line!r} is not a requirement",
            "Write it like einops, 'timm<1' or 'clip @ git+https://github.com/openai/CLIP'.",
        ) from None


def _lines(folder: Path) -> list[str]:
    return decode((folder / FILE).read_bytes()).splitlines() if (folder / FILE).is_file() else []


def read(folder: Path) -> tuple[str, ...]:
    lines = enumerate(map(_bare, _lines(folder)), 1)
    return tuple({_name(x, f"{folder / FILE}:{n}: "): x for n, x in lines if x}.values())


def with_more(folder: Path, requirements: Sequence[str]) -> bytes:
    """The file's text with these in it, each in place of an earlier line for its package."""
    new = {_name(line): str(Requirement(line)) for line in requirements}
    kept = [line for line in _lines(folder) if not _bare(line) or _name(_bare(line)) not in new]
    return "\n".join([*(kept or [_HEAD]), *new.values(), ""]).encode()
