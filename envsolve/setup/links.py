"""Links to the libraries that wheels and builds need, on Linux.

torch's NVIDIA wheels hold the headers and libraries of cuBLAS, cuSPARSE and the rest, so the
environment need not download them again. They lack only the unversioned names that a linker asks
for. Conda's Python has an RPATH to the environment's lib/, which serves all that it loads. But the
loader ignores that for a library with a RUNPATH of its own, such as Open3D's.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from envsolve.model.requirements import name_of
from envsolve.model.restored import PRELOAD
from envsolve.probe.files import write_atomic
from envsolve.setup.context import Setup


def add_link(setup: Setup, folder: str, name: str, target: Path) -> None:
    path = setup.state / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        path.symlink_to(target)


def link(setup: Setup) -> None:
    for folder in ("bin", "cuda", "include", "lib"):
        shutil.rmtree(setup.state / folder, ignore_errors=True)
    if (setup.prefix / "conda-meta").is_dir():
        write_atomic(setup.site / PRELOAD[0], PRELOAD[1])
    for library in _lacking(setup):
        add_link(setup, "lib", library.name, library)
    for ninja in setup.in_sites("../../../bin/ninja"):
        add_link(setup, "bin", "ninja", ninja)
    if not setup.plan.toolkit:
        return
    home = Path(setup.variables["CUDA_HOME"])
    for header in setup.in_sites("nvidia/*/include/*"):
        if header.parent.parent.name != "cuda_runtime" and not header.name.startswith("__"):
            add_link(setup, "include", header.name, header)
    for library in setup.in_sites("nvidia/*/lib/lib*.so.*"):
        if re.fullmatch(r"[\w-]+\.so\.\d+", library.name):
            add_link(setup, "lib", library.name.split(".")[0] + ".so", library)
    # -lcuda needs this name, and neither NVIDIA's wheels nor a container's driver need have it.
    for driver in _driver(setup):
        add_link(setup, "lib", "libcuda.so", driver)
    # Old torch wheels carry their runtime under a private name, so extensions need the toolkit's.
    for runtime in sorted(home.glob("lib*/libcudart.so.*")):
        major = ".".join(runtime.name.split(".")[:3])
        if not setup.in_sites(f"nvidia/*/lib/{major}*", f"torch/lib/{major}*"):
            add_link(setup, "lib", runtime.name, runtime)


def _driver(setup: Setup) -> list[Path]:
    """The GPU driver's library where the loader would find it, if there is one."""
    folders = filter(os.path.isabs, setup.variables.get("LD_LIBRARY_PATH", "").split(":"))
    cache = setup.capture("/sbin/ldconfig", "-p").stdout
    cached = re.findall(r"\slibcuda\.so\.1 \([^)]*64[^)]*\) => (.+)", cache)
    paths = (*(Path(folder, "libcuda.so.1") for folder in folders), *map(Path, cached))
    return [path for path in paths if os.path.isfile(path)][:1]


def _lacking(setup: Setup) -> Iterator[Path]:
    """The planned libraries that the system has not, so that no program of its own changes."""
    planned = set(map(name_of, setup.recipe.packages.conda))
    system = set(setup.capture("/sbin/ldconfig", "-p").stdout.split()) if planned else ()
    prefix = setup.state / "tools" if (setup.state / "tools").is_dir() else setup.prefix
    for record in sorted(prefix.glob("conda-meta/*.json")):
        if name_of(record.stem.rsplit("-", 2)[0]) in planned:
            for file in json.loads(record.read_text(encoding="utf-8"))["files"]:
                if re.fullmatch(r"lib/lib[^/]+\.so\.\d+", file) and file[4:] not in system:
                    yield prefix / file
