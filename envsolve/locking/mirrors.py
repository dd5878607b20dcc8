"""The mirrors that the user has configured for pip and for conda."""

import configparser
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from envsolve.errors import InputError
from envsolve.files import decode


def uv_environment() -> dict[str, str]:
    """pip's settings as uv's variables, where those are unset.

    Extra indexes and wheel folders stay out: they may hold another build of the same version.
    """
    names = {
        "UV_INDEX_URL": "index-url",
        "UV_INSECURE_HOST": "trusted-host",
        "SSL_CERT_FILE": "cert",
    }
    values = {name: _pip_setting(key) for name, key in names.items() if name not in os.environ}
    return {name: value.replace("\n", " ").strip() for name, value in values.items() if value}


def channel_url(channel: str) -> str:
    """Where .condarc puts `channel`, which may be a label: nvidia/label/cuda-11.8.0."""
    if "://" in channel:
        return channel
    settings = _conda_settings()
    name, slash, label = channel.partition("/")
    if mirrors := (settings.get("mirrored_channels") or {}).get(name):
        return str(mirrors[0]).rstrip("/") + slash + label
    base = (
        (settings.get("custom_channels") or {}).get(name)
        or os.environ.get("CONDA_CHANNEL_ALIAS")
        or settings.get("channel_alias")
        or "https://conda.anaconda.org"
    )
    return f"{os.path.expandvars(str(base)).rstrip('/')}/{channel}"


def _pip_setting(name: str) -> str:
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_")):
        return value
    parser = configparser.RawConfigParser(strict=False)
    for path in filter(Path.is_file, _pip_files()):
        try:
            parser.read_string(decode(path.read_bytes()))
        except configparser.Error:
            raise InputError(f"{path} is not a valid pip configuration", "Correct it.") from None
    values = (
        parser.get(section, key, fallback="")
        for section in ("install", "global")
        for key in (name, name.replace("-", "_"))
    )
    return next(filter(None, values), "")


def _pip_files() -> Iterator[Path]:
    """In pip's order, in which a later file wins."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return
    windows = sys.platform == "win32"
    name = "pip.ini" if windows else "pip.conf"
    site = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    yield from (Path(folder, name) for folder in site.split(os.pathsep))
    if not windows:
        yield Path("/etc", name)
    if not os.path.isfile(named):
        yield Path.home() / ("pip" if windows else ".pip") / name
        yield platformdirs.user_config_path("pip", appauthor=False, roaming=True) / name
    yield Path(sys.prefix, name)
    yield Path(named)


def _conda_settings() -> dict[str, Any]:
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    system = Path("C:/ProgramData/conda" if sys.platform == "win32" else "/etc/conda")
    roots = [Path(os.environ[v]).parent.parent for v in ("CONDA_EXE",) if os.environ.get(v)]
    roots += [Path(os.environ[v]) for v in ("MAMBA_ROOT_PREFIX", "CONDA_PREFIX") if os.getenv(v)]
    folders = (system, *roots, config / "conda", home / ".conda")
    paths = [folder / name for folder in folders for name in (".condarc", "condarc")]
    paths += [home / ".condarc", home / ".mambarc"]
    paths += [Path(os.environ.get(variable, "")) for variable in ("CONDARC", "MAMBARC")]
    settings: dict[str, Any] = {}
    for path in filter(Path.is_file, paths):
        try:
            for key, value in (yaml.safe_load(decode(path.read_bytes())) or {}).items():
                mapping = key in ("custom_channels", "mirrored_channels")
                settings[key] = settings.get(key, {}) | (value or {}) if mapping else value
        except (yaml.YAMLError, AttributeError, TypeError):
            raise InputError(f"{path} is not a valid conda configuration", "Correct it.") from None
    return settings
