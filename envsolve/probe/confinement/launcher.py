"""The process that confines a command and waits for it.

python -I -S launcher.py FOLDERS COMMAND...
"""

import contextlib
import getpass
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, List

_HERE = Path(os.path.abspath(__file__)).parent
# Libraries that compile into the home folder, and then load what they wrote.
_CODE_CACHES = ("TRITON_CACHE_DIR", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "HF_MODULES_CACHE")
_SITECUSTOMIZE = """import importlib, sys, types
guard = sys.modules["_envsolve_guard"] = types.ModuleType("_envsolve_guard")
guard.__path__, guard.WITHHELD = [{folder!a}], []
before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
importlib.import_module("_envsolve_guard.guard").install({writable!a}, {alone}, guard.WITHHELD)
sys.dont_write_bytecode = before
sys.path[:] = [folder for folder in sys.path if not folder.endswith("envsolve-guard")]
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this
"""


def main(folders: str, *command: str) -> int:
    named = json.loads(folders)
    for number in filter(None, (getattr(signal, n, 0) for n in ("SIGINT", "SIGTERM", "SIGHUP"))):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    for folder in named["writable"]:
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="envsolve-"))
    writable = [scratch, *map(os.path.realpath, named["writable"])]
    usual = [os.path.expanduser("~"), tempfile.gettempdir(), "/dev/shm"]
    scratched = [os.path.realpath(path) for path in (*usual, *named["scratched"])]
    os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch))
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        os.environ.pop(name, None)
    with contextlib.suppress(KeyError, ImportError, OSError):  # a name server is out of reach
        os.environ["LOGNAME"] = getpass.getuser()
    try:
        if sys.platform == "linux":
            return _on_linux(list(command), writable, scratched)
        _guard(writable, "python")
        return subprocess.call(command)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _guard(writable: List[str], way: str) -> None:
    """Have every Python that starts from here on load guard.py."""
    folder = Path(writable[0], "envsolve-guard")
    folder.mkdir(exist_ok=True)
    text = _SITECUSTOMIZE.format(folder=str(_HERE), writable=writable, alone=way == "python")
    (folder / "sitecustomize.py").write_text(text)
    path = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
    os.environ.update(PYTHONPATH=path, ENVSOLVE_CONFINED=way)
    os.environ.update({name: os.path.join(writable[0], name) for name in _CODE_CACHES})


def _on_linux(command: List[str], writable: List[str], scratched: List[str]) -> int:
    from . import devices, kernel, landlock, namespaces, seccomp

    def with_namespaces() -> None:
        namespaces.enter(writable, scratched)
        os.environ["ENVSOLVE_CONFINED"] = "namespaces"

    def with_landlock() -> None:
        _guard(writable, "landlock")
        kernel.drop_privileges()
        landlock.restrict(writable)
        seccomp.restrict(landlock.version())

    def with_python() -> None:
        _guard(writable, "python")
        with contextlib.suppress(OSError):
            kernel.drop_privileges()
            seccomp.restrict(0)

    kernel.signal_when_orphaned(signal.SIGTERM)
    kernel.adopt_orphans()
    devices.wake_gpu()
    for confine in (with_namespaces, with_landlock, with_python):
        reader, writer = os.pipe()
        try:
            child = os.fork()
            if not child:
                _start(command, confine, writer)
            os.close(writer)
            status = os.waitpid(child, 0)[1]
        finally:
            _end_descendants()
        if os.read(reader, 1):
            return kernel.exit_code(status)
    sys.exit(f"error: {command[0]} could not be confined, so it was not run")


def _start(command: List[str], confine: Callable[[], None], confirmation: int) -> None:
    """In a fork, which never returns. It writes to `confirmation` once it is confined."""
    from . import kernel

    try:
        os.setsid()
        kernel.signal_when_orphaned(signal.SIGKILL)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE):
            signal.signal(number, signal.SIG_DFL)
        confine()
        os.write(confirmation, b"1")
        try:
            os.execvp(command[0], command)
        except OSError as error:
            print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _end_descendants() -> None:
    """The orphans of each one that is ended become children of this process."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                children = list(filter(_is_child, filter(str.isdigit, os.listdir("/proc"))))
                for child in map(int, children):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)


def _is_child(process: str) -> bool:
    try:
        fields = Path("/proc", process, "stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return fields[1:2] == [b"%d" % os.getpid()]


if __name__ == "__main__":
    sys.path.append(str(_HERE.parent))
    sys.exit(importlib.import_module(_HERE.name + ".launcher").main(*sys.argv[1:]))
