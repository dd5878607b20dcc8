"""What a user types to name a package or a repo: for `add`, `remove` and `--with`."""

import os
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envsolve.model import lazy
from envsolve.model.errors import InputError
from envsolve.model.private import redacted

BUILD_FILES = ("setup.py", "setup.cfg", "pyproject.toml")  # with one, pip takes a folder
_NO_PATH = lazy.compile(r"://|^git\+|^\$")
_LOCATED = lazy.compile(
    r"(?P<name>\s*[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*)(?P<path>\S.*?)(?P<rest>\s+[;#].*|\s*)"
)
_URL = lazy.compile(r"(?i)[a-z+]+://|\w[\w.-]*@\w[\w.-]*\.\w+:")
_PATH = lazy.compile(r"(?i)[.~/\\]|[a-z]:[/\\]|[^@]*(/|\\|\.(whl|zip|tgz|tar\.\w+|txt|ya?ml)$)")
_SIGN_OF_REPO = lazy.compile(
    r"(?i)\.git|readme.*|requirements.*|environment.*\.ya?ml|pyproject\.toml|.*\.(py|ipynb)"
)


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def is_place(text: str) -> bool:
    """Tell whether it is a URL or a path, and so no requirement."""
    return is_url(text) or bool(_PATH.match(text) and not _LOCATED.fullmatch(text))


def holds_a_repo(folder: Path) -> bool:
    return os.path.isdir(folder) and any(map(_SIGN_OF_REPO.fullmatch, os.listdir(folder)))


def with_file_url(line: str, base: Path) -> str:
    """Turn the path of `name @ PATH`, which may be relative to `base`, into a URL."""
    located = _LOCATED.fullmatch(line)
    if not located or is_url(line) or _NO_PATH.search(located["path"]):
        return line
    path = os.path.expanduser(located["path"].removeprefix("file:"))
    return located["name"] + Path(os.path.realpath(base / path)).as_uri() + located["rest"]


def requirement(line: str, where: str = "") -> Requirement:
    try:
        return Requirement(line)
    except InvalidRequirement:
        raise InputError(
            f"{where}{redacted(line)!r} is not a requirement",
            "Write it like einops or 'timm<1', or give a path or a git URL.",
        ) from None


def with_value(typed: str) -> str:
    """Return a value of --with as a requirement, a URL or an absolute path."""
    text = typed.strip()
    path = Path(os.path.expanduser(text) if text.isprintable() else "?")
    if text.lower().endswith(".whl") and is_place(text):
        text = f"{text.rpartition('/')[2].partition('-')[0]} @ {text}"
    elif is_url(text):
        return text
    elif is_place(text) or holds_a_repo(path):
        if not os.path.exists(path):
            hint = "Name a requirement, or another repo's folder or git URL."
            raise InputError(f"--with {text}: there is no such folder", hint)
        return os.path.realpath(path)
    return str(requirement(with_file_url(text, Path.cwd()), "--with "))
