"""The MSVC toolsets that are installed, found through Visual Studio's own locator, vswhere."""

import json
import os
import re
import shutil
from pathlib import Path

from envsolve.host import installed
from envsolve.model.target import InstalledCompiler
from envsolve.model.versions import parse

# Without `-products *`, vswhere leaves out the Build Tools; without `-all`, a Visual Studio that
# awaits a restart, as one may after a toolset is added.
_QUERY = ("-all", "-products", "*", "-prerelease", "-format", "json", "-utf8")


def toolsets() -> tuple[InstalledCompiler, ...]:
    """Find the toolsets that compile for x64, newest first. A Visual Studio may hold several."""
    found: dict[str, InstalledCompiler] = {}
    for studio in _studios():
        if not (studio / "VC/Auxiliary/Build/vcvarsall.bat").is_file():
            continue
        # An update leaves the old toolset's folder behind, without a compiler in it.
        for cl in studio.glob("VC/Tools/MSVC/*/bin/Hostx64/x64/cl.exe"):
            if folder := re.fullmatch(r"14(\.\d+\.\d+)", cl.parents[3].name):
                version = "19" + folder[1]
                compiler = InstalledCompiler(name="msvc", version=version, cc=str(cl), cxx=str(cl))
                found.setdefault(version, compiler)
    return tuple(found[version] for version in sorted(found, key=parse, reverse=True))


def _studios() -> list[Path]:
    programs = os.environ.get("ProgramFiles(x86)", "C:/Program Files (x86)")  # noqa: SIM112
    usual = Path(programs, "Microsoft Visual Studio/Installer/vswhere.exe")
    vswhere = usual if usual.is_file() else shutil.which("vswhere.exe")
    if vswhere is None:
        return []
    try:
        instances = json.loads(installed.output_of(vswhere, *_QUERY))
    except ValueError:
        return []
    return [Path(path) for instance in instances if (path := instance.get("installationPath"))]
