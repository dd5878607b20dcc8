"""Making wheels find the environment's system libraries, on Linux.

Conda's Python has an RPATH to the environment's lib/, which serves all that it loads. But the
loader ignores that for a library with a RUNPATH of its own, such as Open3D's.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from envsolve.model.requirements import name_of
from envsolve.probe.files import write_atomic
from envsolve.setup.context import Setup

_PRELOAD = (
    "import os, sys; p = os.path.join(sys.prefix, 'lib', 'libstdc++.so.6'); "
    "os.path.exists(p) and __import__('_ctypes').dlopen(p)\n"
)


def preload_cxx(setup: Setup) -> None:
    """Only one libstdc++ is loaded in a process, and the system's may be too old for conda's."""
    if (setup.prefix / "conda-meta").is_dir():
        site = setup.site
        write_atomic(site / "00-envsolve-libstdcxx.pth", _PRELOAD.encode())


def driver(setup: Setup) -> list[Path]:
    """The GPU driver's library where the loader would find it, if there is one."""
    folders = filter(os.path.isabs, setup.variables.get("LD_LIBRARY_PATH", "").split(":"))
    cache = setup.capture("/sbin/ldconfig", "-p").stdout
    cached = re.findall(r"\slibcuda\.so\.1 \([^)]*64[^)]*\) => (.+)", cache)
    paths = (*(Path(folder, "libcuda.so.1") for folder in folders), *map(Path, cached))
    return [path for path in paths if os.path.isfile(path)][:1]


def lacking(setup: Setup) -> Iterator[Path]:
    """The planned libraries that the system has not, so that no program of its own changes."""
    planned = set(map(name_of, setup.recipe.packages.conda))
    system = set(setup.capture("/sbin/ldconfig", "-p").stdout.split()) if planned else ()
    for record in sorted(setup.prefix.glob("conda-meta/*.json")):
        if name_of(record.stem.rsplit("-", 2)[0]) in planned:
            for file in json.loads(record.read_text(encoding="utf-8"))["files"]:
                if re.fullmatch(r"lib/lib[^/]+\.so\.\d+", file) and file[4:] not in system:
                    yield setup.prefix / file
