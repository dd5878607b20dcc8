"""One conda package: a version of the toolchain, a Python package, a tool, or a system library."""

import re
from collections.abc import Iterator, Sequence

from envsolve.model import lazy
from envsolve.model.project import Requirement
from envsolve.scanning.dependencies import requirement, secrecy, specs
from envsolve.scanning.dependencies.findings import Findings, Form, Place
from envsolve.scanning.dependencies.names import normal

_MATCH_SPEC = lazy.compile(
    r"(?P<name>\w[\w.-]*) ?(?P<version>[<>=!~]{0,2}[\d*][\w.*+!|]*(?:[,|][<>=!~]{0,2}[\w.*]+)*)?"
    r"(?:[= ](?P<build>[\w.*+]+))?(?:\[(?P<fields>.*)\])?",
    re.A,
)
_PACKAGE_URL = lazy.compile(r"https?://.*/([^/]+)-([^/-]+)-([^/-]+)\.(?:conda|tar\.bz2).*")
_FIELD = lazy.compile(r"""(\w+)=(?:(["'])(.*?)\2|([^"', ]+))""")
_CUDA = lazy.compile(
    r"cudatoolkit(-dev)?|pytorch-cuda|cuda(-toolkit|-version|-nvcc|-cudart|-runtime)?"
)
_PYTHON_BUILD = lazy.compile(r"py(\d|h|_|pi)|.*py[23]\d")
_NATIVE_BUILD = lazy.compile(r"h[0-9a-f]{7}_")
_CHANNEL = lazy.compile(r"(https?://)?[\w./-]+", re.A)  # not one with a login
_MAX_CHARS = 300


def add(
    found: Findings,
    text: str,
    place: Place,
    *,
    exported: bool = False,
    channels: Sequence[str] = (),
) -> None:
    """Record one match spec. In an `exported` environment, most packages only serve others."""
    parsed = _parse(found, text, place)
    if parsed is None:
        found.skip(place, text, "it is not a conda package")
        return
    channel, written, version, build = parsed
    name, names, from_pypi = normal(written), found.names, build.startswith("pypi")
    if _CUDA.fullmatch(name):
        found.state("cuda", specs.loose(version), place)
        return
    if not re.fullmatch(r"[a-z0-9].*(?<!-)", name):
        return  # conda's own switches, such as _libgcc_mutex
    pypi = name if from_pypi else names.from_conda.get(name, name)
    if pypi == "torch":
        found.imply_cuda(build, place)
        if python := re.match(r"py(\d)\.?(\d+)", build):
            found.state("python", f"=={python[1]}.{python[2]}.*", place, Form.IMPLIED)
    package = Requirement(
        name=pypi,
        spec=_spec(pypi, version, build),
        found=place.found,
        optional=place.optional,
        channel=",".join(_public_channels(found, [channel] if channel else channels, place)),
        conda_name="" if from_pypi else written.lower(),
        evidence=place.evidence,
    )
    if exported and name in ("setuptools", "wheel", "cmake", "ninja"):
        package = Requirement(name=name, optional=True, evidence=place.evidence)
    # A native build is the C library or the program of the same name, such as xxhash.
    known = (pypi == "torch" or names.knows(pypi)) and not _NATIVE_BUILD.match(build)
    if known or from_pypi or pypi == "python" or name in names.from_conda or pypi in found.own:
        requirement.record(found, package, place)
    elif names.has_role(name, "tool"):
        if not exported:
            found.mention(package, place, "conda")
    elif not names.has_role(name, "system") and not names.has_role(name, "toolchain"):
        if _PYTHON_BUILD.match(build):
            requirement.record(found, package, place)
        else:
            found.mention(package, place, "exported" if exported else "conda")


def _parse(found: Findings, text: str, place: Place) -> tuple[str, str, str, str] | None:
    """Return the channel, name, version and build of a match spec or of a package's URL."""
    written = " ".join(text[:_MAX_CHARS].split())
    if file := _PACKAGE_URL.fullmatch(written):
        written = "=".join(file.groups())
    channel, _, written = written.rpartition("::")
    add_channel(found, channel, place)
    match = _MATCH_SPEC.fullmatch(re.sub(r" ?([<>=!~,|]+) ?", r"\1", written))
    if not match:
        return None
    fields = {key: quoted or bare for key, _, quoted, bare in _FIELD.findall(match["fields"] or "")}
    version = fields.get("version") or match["version"] or ""
    build = fields.get("build") or match["build"] or ""
    return channel, match["name"], version, build


def _spec(name: str, version: str, build: str) -> str:
    # To conda, `a=1.2` is a series, but `a 1.2` and `a=1.2=build` are that one release.
    exact = re.fullmatch(r"=?\d[\d.]*", version) and (build or version[0] != "=")
    spec = specs.loose(f"=={version.lstrip('=')}" if exact and name != "python" else version)
    if "opencv" in name and re.fullmatch(r"==[\d.]+", spec) and spec.count(".") < 3:
        return f"{spec}.*"  # conda's opencv 4.5.1 is PyPI's opencv-python 4.5.1.48
    return spec


def _public_channels(found: Findings, channels: Sequence[str], place: Place) -> Iterator[str]:
    for channel in filter(_CHANNEL.fullmatch, channels):
        if "/t/" in channel or channel.startswith("/"):  # a token, or a folder of some machine
            continue
        is_plain = "/" not in channel or secrecy.has_plain_path(channel)
        if is_plain or found.tree.is_in_git(place.file):
            yield channel


def add_channel(found: Findings, channel: str, place: Place) -> None:
    """Note the toolkit that a channel such as `nvidia/label/cuda-11.8.0` implies."""
    if "label/cuda-" in channel:
        found.imply_cuda(channel, place)
