"""A build backend that installs other packages with pip, and packs them as one wheel.

It does for `pip install -r` what a requirements file cannot say: each package is built with the
first set of tools that serves, and its own limits on others are dropped, as all are pinned.
"""

import base64
import configparser
import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Tuple

SETTINGS = "build.json"
_SCRIPTS = ("console_scripts", "gui_scripts")
_MISLEADING = r"PIP_(USER|TARGET|PREFIX|REQUIRE_\w+|\w+_TRACKER|(BUILD_)?CONSTRAINT)"


def _settings() -> Any:
    return json.loads(Path(SETTINGS).read_text(encoding="utf-8"))


def _info(settings: Any) -> str:
    return "{}-{}.dist-info".format(settings["name"].replace("-", "_"), settings["version"])


def _head(settings: Any) -> bytes:
    return "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".format(**settings).encode()


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    settings = _settings()
    folder = Path(metadata_directory, _info(settings))
    folder.mkdir()
    (folder / "METADATA").write_bytes(_head(settings))
    return folder.name


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None
) -> str:
    settings = _settings()
    info = _info(settings)
    stem = info[: -len(".dist-info")]
    members = {f"{info}/METADATA": _head(settings)}
    scripts = configparser.ConfigParser(delimiters="=", interpolation=None)
    scripts.optionxform = str  # type: ignore[assignment,method-assign]
    for source in settings["sources"]:
        with tempfile.TemporaryDirectory() as scratch:
            prefix = _install(source, settings, Path(scratch))
            members.update(_packed(prefix, stem, scripts, bool(settings.get("mended"))))
    if not settings.get("mended"):
        groups = (group for group in _SCRIPTS if group in scripts)
        lines = [x for g in groups for x in (f"[{g}]", *map(" = ".join, scripts[g].items()))]
        members[f"{info}/entry_points.txt"] = "\n".join(lines).encode()
    if settings.get("paths"):
        paths = [os.path.realpath(path) for path in settings["paths"]]
        members["_envsolve_repo.pth"] = f"import sys; sys.path[:0] = {paths!a}\n".encode()
    platform = re.sub(r"\W", "_", sysconfig.get_platform())
    tag = "cp{}{}-none-{}".format(*sys.version_info[:2], platform)
    with zipfile.ZipFile(os.path.join(wheel_directory, f"{stem}-{tag}.whl"), "w") as wheel:
        for name, data in with_record(members, info, tag).items():
            entry = zipfile.ZipInfo(name)
            is_program = data.startswith((b"#!", b"\x7fELF"))
            entry.external_attr = (0o100755 if is_program else 0o100644) << 16
            wheel.writestr(entry, data)
    return f"{stem}-{tag}.whl"


def with_record(members: Dict[str, bytes], info: str, tag: str) -> Dict[str, bytes]:
    """Return the files of a wheel with its WHEEL and RECORD."""
    about = f"Wheel-Version: 1.0\nGenerator: envsolve\nRoot-Is-Purelib: true\nTag: {tag}\n"
    members = dict(members, **{f"{info}/WHEEL": about.encode()})
    rows = [f"{info}/RECORD,,\n"]
    for name, data in sorted(members.items()):
        checksum = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        path = '"{}"'.format(name.replace('"', '""')) if re.search('[",]', name) else name
        rows.append(f"{path},sha256={checksum},{len(data)}\n")
    return dict(members, **{f"{info}/RECORD": "".join(rows).encode()})


def _name(line: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", line)[0]).lower()


def _pip(words: List[str], limits: List[str], scratch: Path, path: Optional[Path] = None) -> str:
    """Run `pip install`, and return what it said if it fails."""
    (scratch / "limits.txt").write_text("\n".join(limits), encoding="utf-8")
    env = {name: x for name, x in os.environ.items() if not re.fullmatch(_MISLEADING, name)}
    mirror = re.sub(r"^[\w.-]+=", "", env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL", ""))
    if mirror:
        env.setdefault("PIP_INDEX_URL", mirror)
    # This pip builds with its constraints too; a later one, with its build constraints.
    env["PIP_CONSTRAINT"] = env["PIP_BUILD_CONSTRAINT"] = (scratch / "limits.txt").as_uri()
    if path:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(path), env.get("PYTHONPATH"))))
    options = ["--ignore-installed", "--no-compile", "--use-pep517", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", *options, *words]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.decode(errors="replace") or "pip failed" if done.returncode else ""


def _install(source: Any, settings: Any, scratch: Path) -> Path:
    """Install one package alone, and return the prefix."""
    prefix, options = scratch / "prefix", settings["options"]
    words = [*options, "--no-deps", "--ignore-requires-python", "--prefix", str(prefix)]
    if source.get("editable"):  # by a path, or else a folder of its name would hide the package
        words += ["--config-settings=editable_mode=compat", "--editable"]
    words.append(source.get("line") or os.path.realpath(source["path"]))
    pins = {_name(line): line for line in settings["pins"]}
    errors = []
    for number, tools in enumerate(settings["tools"]):
        free = {"pip", "setuptools", "wheel", "packaging", *map(_name, tools)}
        limits = [*tools, *(line for name, line in pins.items() if name not in free)]
        # What its script imports without declaring it comes from among the pins.
        needs, beside = ["setuptools", "wheel", *settings["helpers"]], scratch / f"tools-{number}"
        errors.append(_pip(words, limits, scratch))
        lacking = needs
        while errors[-1] and lacking:
            if _pip([*options, "--target", str(beside), *lacking], limits, scratch):
                break
            errors.append(_pip([*words, "--no-build-isolation"], limits, scratch, beside))
            missing = map(_name, re.findall(r"No module named '(\w+)", errors[-1]))
            lacking = sorted(set(missing).intersection(pins).difference(needs))
            needs = [*needs, *lacking]
        if not errors[-1]:
            return prefix
    raise SystemExit(errors[0])


def _packed(
    prefix: Path, stem: str, scripts: configparser.ConfigParser, mended: bool
) -> Iterator[Tuple[str, bytes]]:
    """Yield each installed file under its name in the wheel."""
    (info,) = [path for path in prefix.glob("**/*-packages/*.dist-info") if path.is_dir()][:1]
    scripts.read(str(info / "entry_points.txt"), encoding="utf-8")
    generated = {name for group in _SCRIPTS if group in scripts for name in scripts[group]}
    for path in sorted(filter(Path.is_file, prefix.rglob("*"))):
        data, folder = path.read_bytes(), path.parent
        if info.parent not in path.parents:
            if folder.name not in ("bin", "Scripts"):
                yield f"{stem}.data/data/{path.relative_to(prefix).as_posix()}", data
            elif path.name not in generated and path.stem not in generated:
                yield (
                    f"{stem}.data/scripts/{path.name}",
                    re.sub(rb"^#!.*python.*", b"#!python", data),
                )
        elif info not in path.parents:
            yield path.relative_to(info.parent).as_posix(), data
        elif not mended:  # a wheel may have only one .dist-info at its top
            data = _without_limits(data) if path.name == "METADATA" else data
            yield f"{stem}.data/purelib/{path.relative_to(info.parent).as_posix()}", data
        elif path.name == "METADATA":
            version = "Version: " + stem.partition("-")[2]
            head = re.sub(rb"(?m)^Version: .*", version.encode(), _without_limits(data), count=1)
            yield f"{stem}.dist-info/METADATA", head
        elif path.name not in ("RECORD", "WHEEL", "INSTALLER", "REQUESTED", "direct_url.json"):
            yield f"{stem}.dist-info/{path.relative_to(info).as_posix()}", data


def _without_limits(metadata: bytes) -> bytes:
    return re.sub(rb"(?m)^Requires-(Dist|Python): .*\n?", b"", metadata)
