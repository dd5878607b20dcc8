"""Running a build's commands under the tracer, where the kernel allows it. Written by envsolve."""

import functools
import json
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Dict, List

from . import caching
from .context import OUT, RECIPE, STATE
from .tools import read_lines, write_atomic

_START = "import sys; sys.path.insert(0, sys.argv[1]); from steps import tracing; "
_START += "tracing.main(sys.argv[2:])"
_SYSTEM = "/usr /lib /lib64 /bin /sbin /etc /proc /sys /dev /run /var".split()  # noqa: SIM905
_WATCHING = b"import os; 'ENVSOLVE_ROOT' in os.environ and __import__('_envsolve_watching')\n"


def _places(root: Path) -> Dict[str, str]:
    """What differs between a login node and a compute node, or by itself, is no input."""
    ignored = [*_SYSTEM, sys.base_prefix, RECIPE["system_cuda"], OUT, STATE, caching.folder()]
    ignored += [path for path in sys.path if path.endswith("-packages")]
    ignored += [os.environ.get(name) for name in ("XDG_CACHE_HOME", "PIP_CACHE_DIR")]
    kinds = [(folder, "ignored") for folder in ignored if folder]
    kinds += [("/usr/local/include", "outside"), (STATE.parent, "prefix")]
    kinds += [(sysconfig.get_path("purelib"), "prefix"), (root, "sources")]
    return {
        os.path.join(spelt(str(folder)), ""): kind
        for folder, kind in kinds
        for spelt in (os.path.abspath, os.path.realpath)
    }


def _tracer(root: Path, build: str, notes: Path, asks: bool = False) -> List[str]:
    settings = {"root": str(root), "build": build, "notes": str(notes), "places": _places(root)}
    return [sys.executable, "-ISB", "-c", _START, str(OUT), json.dumps(dict(settings, asks=asks))]


@functools.lru_cache(maxsize=None)
def is_available() -> bool:
    """Before Linux 5.8 the tracer cannot tell when the last process of a build has ended."""
    if sys.platform != "linux" or os.environ.get("ENVSOLVE_TRACE") == "0":
        return False
    if [int(n) for n in platform.release().replace("-", ".").split(".")[:2]] < [5, 8]:
        return False
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "read").touch()
        command = [*_tracer(root, "", root / "notes"), "/bin/sh", "-c", ": <read"]
        failed = subprocess.call(command, cwd=folder, stderr=subprocess.DEVNULL)
        return not failed and ["read", str(root / "read")] in (
            n[:2] for n in read_lines(root / "notes")
        )


def prepare() -> None:
    """Have the Python of each build note what it reads."""
    site = Path(sysconfig.get_paths()["purelib"])
    write_atomic(site / "_envsolve_watching.py", (OUT / "steps" / "watching.py").read_bytes())
    write_atomic(site / "_envsolve_watching.pth", _WATCHING)


def variables(root: Path, notes: Path) -> Dict[str, str]:
    """For the compilers' cache and for Python, which add their own notes."""
    found = {"ENVSOLVE_NOTES": str(notes), "ENVSOLVE_ROOT": str(root)}
    return dict(found, ENVSOLVE_TRACED="1") if is_available() else found


def command(words: List[str], root: Path, build: str, notes: Path) -> List[str]:
    """Python itself notes the files that it asks about, at far less cost."""
    asks = words[0] != sys.executable
    return [*_tracer(root, build, notes, asks), *words] if is_available() else words
