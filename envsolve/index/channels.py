"""The mirrors that the user has configured for conda."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
import yaml

from envsolve.model.errors import InputError
from envsolve.model.files import decode
from envsolve.model.values import Value

ANACONDA = "https://conda.anaconda.org"
_CONDARC = (".condarc", "condarc", "condarc.d")
_MAMBARC = (".mambarc", "mambarc", "mambarc.d")


class _Condarc(Value, frozen=True):
    channel_alias: str | None = None
    custom_channels: dict[str, str] | None = None
    custom_multichannels: dict[str, list[str]] | None = None
    mirrored_channels: dict[str, list[str]] | None = None  # mamba's


def channel_urls(channels: tuple[str, ...]) -> list[str]:
    """Return the URLs to read, with each multichannel replaced by its members."""
    groups = {n: urls for rc in _condarcs() for n, urls in (rc.custom_multichannels or {}).items()}
    members = (member for channel in channels for member in groups.get(channel) or [channel])
    return [channel_url(os.path.expandvars(member)) for member in members]


def channel_url(channel: str) -> str:
    """Return where .condarc puts `channel`, which may be a label: nvidia/label/cuda-11.8.0."""
    if "://" in channel:
        return channel
    alias = ANACONDA
    custom: dict[str, str] = {}
    mirrored: dict[str, str] = {}
    for rc in _condarcs():
        alias = rc.channel_alias or alias
        custom |= {n: f"{url.rstrip('/')}/{n}" for n, url in (rc.custom_channels or {}).items()}
        mirrored |= {n: urls[0] for n, urls in (rc.mirrored_channels or {}).items() if urls}
    alias = os.getenv("CONDA_CHANNEL_ALIAS") or os.getenv("MAMBA_CHANNEL_ALIAS") or alias
    places = custom | mirrored
    # The longest name that leads to the channel decides.
    name = max((n for n in places if f"{channel}/".startswith(f"{n}/")), key=len, default="")
    base = os.path.expandvars(places[name] if name else alias).rstrip("/")
    return base + (channel.removeprefix(name) if name else f"/{channel}")


def _condarcs() -> Iterator[_Condarc]:
    for place in dict.fromkeys(_search_path()):
        files = sorted((*place.glob("*.yml"), *place.glob("*.yaml"))) or [place]
        for path in filter(os.path.isfile, files):
            try:
                yield msgspec.convert(yaml.safe_load(decode(path.read_bytes())) or {}, _Condarc)
            except (yaml.YAMLError, msgspec.ValidationError):
                message = f"{path} is not a valid conda configuration"
                raise InputError(message, "Correct it.") from None


def _search_path() -> Iterator[Path]:
    """Yield conda's files and folders, then mamba's own. A later one wins."""

    def named(*variables: str) -> list[Path]:
        return [Path(os.environ[v]).expanduser() for v in variables if os.getenv(v)]

    def within(folders: list[Path], names: tuple[str, ...]) -> list[Path]:
        return [folder / name for folder in folders for name in names]

    home = Path.home()
    windows = sys.platform == "win32"
    system = ["C:/ProgramData/conda"] if windows else ["/etc/conda", "/var/lib/conda"]
    roots = [*map(Path, system), *(program.parent.parent for program in named("CONDA_EXE"))]
    yield from within([*roots, *named("CONDA_ROOT", "MAMBA_ROOT_PREFIX")], (*_CONDARC, ".mambarc"))
    configs = [*named("XDG_CONFIG_HOME"), home / ".config"]
    yield from within([*(config / "conda" for config in configs), home / ".conda"], _CONDARC)
    yield home / ".condarc"
    yield from within(named("CONDA_PREFIX"), _CONDARC)
    yield from named("CONDARC")
    yield from within([configs[0] / "mamba", home / ".mamba"], _MAMBARC)
    yield home / ".mambarc"
    yield from named("MAMBARC")
