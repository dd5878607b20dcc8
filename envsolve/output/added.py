"""OUT/added.txt: the user's own requirements. `add` writes it, and every plan reads it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envsolve.model import private
from envsolve.model.errors import InputError
from envsolve.model.files import text_of

FILE = "added.txt"
_HEAD = "# Your own requirements, one a line. Every plan here includes them."
_NO_PATH = re.compile(r"://|^git\+|^\$")
_LOCATED = re.compile(
    r"(?P<name>\s*[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*)(?P<path>\S.*?)(?P<rest>\s+[;#].*|\s*)"
)


def _bare(line: str) -> str:
    return re.sub(r"(^|\s)#.*", "", line).strip()


def _name(line: str, where: str = "") -> str:
    try:
        return canonicalize_name(Requirement(line).name)
    except InvalidRequirement:
        raise InputError(
            f"{where}{line!r} is not a requirement",
            "Write it like einops, 'timm<1', 'mine @ PATH' or "
            "'clip @ git+https://github.com/openai/CLIP'.",
        ) from None


def _with_file_url(line: str, base: Path) -> str:
    """Turn the path of `name @ PATH`, which may be relative to `base`, into a URL."""
    located = _LOCATED.fullmatch(line)
    if not located or _NO_PATH.search(located["path"]):
        return line
    path = os.path.expanduser(located["path"].removeprefix("file:"))
    return located["name"] + Path(os.path.realpath(base / path)).as_uri() + located["rest"]


def text(folder: Path, repo: Path) -> str:
    """Return the file's text, with this machine's logins and paths."""
    stored = text_of(folder / FILE)
    if "@" not in stored and "://" not in stored:
        return stored
    lines = (_with_file_url(line, repo) for line in stored.splitlines())
    return private.reveal("".join(f"{line}\n" for line in lines), repo, private.read(folder))


def public(folder: Path, repo: Path) -> bytes | None:
    """Return the file's text without logins and paths; None if it holds none."""
    hidden = private.hide(text(folder, repo), repo, {})
    return None if hidden.splitlines() == text_of(folder / FILE).splitlines() else hidden.encode()


def read(folder: Path, repo: Path) -> tuple[str, ...]:
    lines = enumerate(map(_bare, text(folder, repo).splitlines()), 1)
    return tuple({_name(x, f"{folder / FILE}:{n}: "): x for n, x in lines if x}.values())


def with_more(folder: Path, requirements: Sequence[str]) -> bytes:
    """Return the file's text with these in it, each in place of an earlier line for its package.

    Writing the plan then moves their logins and paths to the private file.
    """
    typed = (_with_file_url(line, Path.cwd()) for line in requirements)
    new = {_name(line): str(Requirement(line)) for line in typed}
    lines = text_of(folder / FILE).splitlines()
    kept = [line for line in lines if not _bare(line) or _name(_bare(line)) not in new]
    return "\n".join([*(kept or [_HEAD]), *new.values(), ""]).encode()
