"""Which package index the user has configured, for pip or for uv."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import platformdirs

from envsolve.index.pip_config import HINT, PYPI
from envsolve.model.errors import InputError
from envsolve.model.files import decode
from envsolve.model.values import Value


class _UvIndex(Value, frozen=True):
    url: str
    default: bool = False


class _UvSettings(Value, frozen=True, rename="kebab"):
    index: tuple[_UvIndex, ...] = ()
    index_url: str = ""
    pip: "_UvSettings | None" = None


def index_url(pip: Mapping[str, str], given: str = "") -> str:
    """Return `given`, else uv's variables, else pip's setting, else uv.toml, else PyPI."""
    url = (
        given
        or re.sub(r"^[\w.-]+=", "", os.environ.get("UV_DEFAULT_INDEX", ""))  # it may be NAME=URL
        or os.environ.get("UV_INDEX_URL")
        or pip.get("index-url")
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


def is_on(value: str) -> bool:
    """Read a switch as pip and uv do."""
    return value.lower() in ("1", "true", "yes", "on")


def _uv_indexes() -> Iterator[str]:
    """Yield the main indexes that uv's files name, the one that wins first."""
    for path in filter(os.path.isfile, _uv_files()):
        try:
            settings = msgspec.toml.decode(decode(path.read_bytes()), type=_UvSettings)
        except msgspec.MsgspecError:
            raise InputError(f"{path} is not a valid uv configuration", HINT) from None
        for section in filter(None, (settings.pip, settings)):
            yield from (index.url for index in section.index if index.default)
            yield section.index_url


def _uv_files() -> list[Path]:
    """Return the user's file, then the system's. A project's own speaks only for that project."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if is_on(os.environ.get("UV_NO_CONFIG", "")):
        return []
    user = platformdirs.user_config_path("uv", appauthor=False, roaming=True)
    shared = platformdirs.site_config_dir("uv", appauthor=False, multipath=True).split(os.pathsep)
    if sys.platform != "win32":
        shared.append("/etc/uv")
    system = [Path(folder, "uv.toml") for folder in shared]
    return [user / "uv.toml", *[path for path in system if os.path.isfile(path)][:1]]
