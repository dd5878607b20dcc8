"""Which package index the user has configured."""

import configparser
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from envsolve.errors import InputError
from envsolve.files import decode

PYPI = "https://pypi.org/simple"
_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")


def index_url(given: str = "") -> str:
    """`given`, else uv's or pip's variable, else pip's configuration files, else PyPI."""
    url = given or next(filter(None, map(os.environ.get, _VARIABLES)), "") or _from_pip() or PYPI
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


def _from_pip() -> str:
    config = configparser.RawConfigParser(strict=False)
    for path in filter(Path.is_file, _pip_files()):
        try:
            config.read_string(decode(path.read_bytes()))
        except configparser.Error:  # its text quotes the file, which may hold a password
            raise InputError(
                f"{path} is not a valid pip configuration", "Correct it, or pass --index-url."
            ) from None
    values = (
        config.get(section, key, fallback="")
        for section in ("install", "global")
        for key in ("index-url", "index_url")
    )
    return next(filter(None, values), "")


def _pip_files() -> list[Path]:
    """In pip's own order: a later file wins."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    windows = sys.platform == "win32"
    shared = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    folders = [*map(Path, shared.split(os.pathsep)), *([] if windows else [Path("/etc")])]
    if not os.path.exists(named):
        folders.append(Path.home() / ("pip" if windows else ".pip"))
        folders.append(platformdirs.user_config_path("pip", appauthor=False, roaming=True))
    files = [
        folder / ("pip.ini" if windows else "pip.conf") for folder in (*folders, Path(sys.prefix))
    ]
    return [*files, Path(named)] if named else files
