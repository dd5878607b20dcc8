"""Which package index the user has configured, for pip or for uv."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import platformdirs

from envsolve.index.pip_config import pip_settings
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.model.files import decode
from envsolve.model.values import Value

PYPI = "https://pypi.org/simple"
_HINT = "Correct it, or name an index with --index-url or PIP_INDEX_URL."


class _UvIndex(Value, frozen=True):
    url: str
    default: bool = False


class _UvSettings(Value, frozen=True, rename="kebab"):
    index: tuple[_UvIndex, ...] = ()
    index_url: str = ""
    pip: "_UvSettings | None" = None


def index_url(given: str = "") -> str:
    """`given`, else uv's variables, else pip's variable or files, else uv.toml, else PyPI."""
    url = (
        given
        or re.sub(r"^[\w.-]+=", "", os.environ.get("UV_DEFAULT_INDEX", ""))  # it may be NAME=URL
        or os.environ.get("UV_INDEX_URL")
        or pip_setting("index-url")
        or next(filter(None, _uv_indexes()), PYPI)
    )
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname)
    except ValueError:
        usable = False
    if not usable:
        raise InputError(
            "the package index is not an http or https URL",
            f"Name one with --index-url, such as {PYPI}.",
        )
    return url


def pip_options() -> dict[str, str]:
    try:
        return pip_settings()
    except EnvsolveError as failure:
        raise InputError(str(failure), _HINT) from None


def pip_setting(name: str) -> str:
    return pip_options().get(name, "")


def _uv_indexes() -> Iterator[str]:
    """The main indexes that uv's files name, the one that wins first."""
    for path in filter(os.path.isfile, _uv_files()):
        try:
            settings = msgspec.toml.decode(decode(path.read_bytes()), type=_UvSettings)
        except msgspec.MsgspecError:
            raise InputError(f"{path} is not a valid uv configuration", _HINT) from None
        for section in filter(None, (settings.pip, settings)):
            yield from (index.url for index in section.index if index.default)
            yield section.index_url


def _uv_files() -> list[Path]:
    """The user's, then the system's. A project's own file speaks only for that project."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    user = platformdirs.user_config_path("uv", appauthor=False, roaming=True)
    shared = platformdirs.site_config_dir("uv", appauthor=False, multipath=True).split(os.pathsep)
    system = (Path(f, "uv.toml") for f in (*shared, *["/etc/uv"] * (sys.platform != "win32")))
    return [user / "uv.toml", *list(filter(os.path.isfile, system))[:1]]
