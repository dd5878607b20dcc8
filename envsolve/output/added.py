"""OUT/added.txt: the user's own requirements. `add` writes it, and every plan reads it."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from envsolve.model import private, specs
from envsolve.model.files import text_of
from envsolve.model.request import Request

FILE = "added.txt"
EDITABLE = "-e "
_HEAD = "# Your own requirements, one a line. Every plan here includes them."


def _bare(line: str) -> str:
    return re.sub(r"(^|\s)#.*", "", line).strip()


def name_in(line: str, where: str = "") -> str:
    return canonicalize_name(specs.requirement(line.removeprefix(EDITABLE).strip(), where).name)


def _located(line: str, repo: Path) -> str:
    rest = line.removeprefix(EDITABLE)
    return line.removesuffix(rest) + specs.with_file_url(rest, repo)


def text(folder: Path, repo: Path) -> str:
    """Return the file's text, with this machine's logins and paths."""
    stored = text_of(folder / FILE)
    if "@" not in stored and "://" not in stored:
        return stored
    lines = (_located(line, repo) for line in stored.splitlines())
    return private.reveal("".join(f"{line}\n" for line in lines), repo, private.read(folder))


def public(folder: Path, repo: Path) -> bytes | None:
    """Return the file's text without logins and paths; None if it holds none."""
    hidden = private.hide(text(folder, repo), repo, {})
    return None if hidden.splitlines() == text_of(folder / FILE).splitlines() else hidden.encode()


def read(folder: Path, repo: Path) -> dict[str, str]:
    """Return the line of each package, with any `-e`."""
    lines = enumerate(map(_bare, text(folder, repo).splitlines()), 1)
    return {name_in(line, f"{folder / FILE}:{number}: "): line for number, line in lines if line}


def into(request: Request, folder: Path, repo: Path) -> Request:
    """Return the request with the file's lines, in place of those that it had."""
    lines = read(folder, repo)
    editable = tuple(name for name, line in lines.items() if line.startswith(EDITABLE))
    plain = (line.removeprefix(EDITABLE).strip() for line in lines.values())
    return request.adding(tuple(plain), editable)


def changed(folder: Path, new: Sequence[str], gone: Collection[str] = ()) -> bytes:
    """Return the file's text with `new` in place of earlier lines, and without the names `gone`.

    Writing the plan then moves their logins and paths to the private file.
    """
    named = {name_in(line): line for line in new}
    lines = text_of(folder / FILE).splitlines()
    kept = [x for x in lines if not _bare(x) or name_in(_bare(x)) not in (*named, *gone)]
    return "\n".join([*(kept or [_HEAD]), *named.values(), ""]).encode()
