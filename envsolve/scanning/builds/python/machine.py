"""What torch, the standard library and the file system answer on an assumed machine."""

import fnmatch
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from envsolve.model import lazy
from envsolve.scanning.builds.python.model import (
    ROOT,
    TOOLKIT,
    UNKNOWN,
    Object,
    Outside,
    Raised,
    ScriptPlace,
    Trace,
    is_path,
    leaves,
    size,
)
from envsolve.scanning.builds.python.operations import attempt

# The parameters of the calls that declare a build, in their order.
_JIT = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths")
DECLARATIONS = {
    "CUDAExtension": ("name", "sources", "include_dirs"),
    "CppExtension": ("name", "sources", "include_dirs"),
    "Extension": ("name", "sources", "include_dirs"),
    "Pybind11Extension": ("name", "sources", "include_dirs"),
    "create_extension": ("name", "headers", "sources"),
    "load": ("name", "sources", *_JIT, "build_directory", "verbose"),
    "load_inline": ("name", "cpp_sources", "cuda_sources", "functions", *_JIT, "build_directory"),
    "set_source": ("name", "source"),
    "setup": (),
}
_DECLARING = lazy.compile(
    r"torch\.utils\.(cpp_extension|ffi)\.|setup$"
    r"|(setuptools|(numpy\.)?distutils|skbuild|pybind11|Cython|cffi)\."
)
ENVIRON = Outside("os.environ")


def declared(name: str) -> str | None:
    """Return the kind of declaration that a call of this dotted name is."""
    last = name.rpartition(".")[2]
    return last if last in DECLARATIONS and _DECLARING.match(name) else None


class Machine:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.assumed = trace.assumed
        self.argv = ["setup.py", "bdist_wheel", *self.assumed.argv]
        self.environ: dict[str, Any] = {
            "TORCH_CUDA_ARCH_LIST": "{arch_list}",
            "CUDA_HOME": TOOLKIT,
            **dict.fromkeys(("PATH", "CC", "CXX", "CONDA_PREFIX", "HOME", "MAX_JOBS"), UNKNOWN),
            **dict(self.assumed.environ),
        }

    def value(self, name: str) -> Any:
        """Return what a dotted name from outside the repo stands for."""
        assumed = self.assumed
        if name in ("sys.platform", "os.name") or name.endswith("cpp_extension.IS_WINDOWS"):
            self.trace.asked.add("windows")
            names = {"sys.platform": ("linux", "win32"), "os.name": ("posix", "nt")}
            return names.get(name, (False, True))[assumed.windows]
        if name == "torch.__version__":
            self.trace.asked.add("torch")
            return f"{assumed.torch}.0+cu{assumed.cuda.replace('.', '')}"
        if name == "torch.version.cuda":
            self.trace.asked.add("cuda")
            return assumed.torch_cuda or assumed.cuda
        if name == "sys.argv":
            return self.argv
        return _CONSTANTS.get(name, Outside(name))

    def variable(self, name: object, place: ScriptPlace, default: object = None) -> Any:
        if not isinstance(name, str):
            return UNKNOWN
        self.trace.variables.setdefault(str(name), place)
        value = self.environ.get(name, default)
        if isinstance(value, str) and value in ("{sms}", "{arch_list}"):
            self.trace.asked.add("sm")
            return ("" if value == "{sms}" else ".").join(map(str, self.assumed.sm))
        return value

    def export(self, name: object, value: object) -> None:
        if isinstance(name, str):
            self.environ[name] = self.trace.exported[name] = value

    def call(self, name: str, args: list[Any], keywords: dict[str, Any], place: ScriptPlace) -> Any:
        first = args[0] if args else UNKNOWN
        if name in ("os.getenv", "os.environ.get"):
            return self.variable(first, place, args[1] if args[1:] else keywords.get("default"))
        if name in ("os.environ.setdefault", "os.putenv") and args[1:]:
            if name == "os.putenv" or self.variable(first, place) is None:
                self.export(first, args[1])
            return self.variable(first, place)
        if name in ("sys.exit", "exit", "quit"):
            raise Raised
        if name.startswith("torch.cuda."):
            return self._gpu(name.removeprefix("torch.cuda."), place)
        if name.startswith(("subprocess.", "os.popen", "os.system")):
            return self._command(name, first)
        if name == "platform.system":
            self.trace.asked.add("windows")
            return "Windows" if self.assumed.windows else "Linux"
        if name == "importlib.util.find_spec" and isinstance(first, str):
            return True if first == "torch" else None if first == "tensorflow" else UNKNOWN
        if name == "shutil.which" and first == "nvcc":
            return f"{TOOLKIT}/bin/nvcc"
        if name == "os.chdir" and not self.trace.setups:
            self.trace.entered = self.trace.absolute(first) if is_path(first) else ""
        if name in ("os.getcwd", "pathlib.Path.cwd"):
            cwd = self.trace.absolute(".")
            return cwd if name == "os.getcwd" else PurePosixPath(cwd)
        if name in _ON_PATHS and is_path(first):
            return attempt(_ON_PATHS[name], self.trace, str(first), *args[1:])
        return _RESULTS.get(name, UNKNOWN)

    def path_method(self, path: PurePosixPath, name: str, args: list[Any]) -> Any:
        """Answer a method of pathlib that looks at the disk. None for any other."""
        if name in ("glob", "rglob") and size(args):
            pattern = f"{path}/{'**/' if name == 'rglob' else ''}{args[0] if args else ''}"
            return [PurePosixPath(found) for found in _glob(self.trace, pattern)]
        if name in ("resolve", "absolute"):
            return PurePosixPath(self.trace.absolute(path))
        function = _PATH_METHODS.get(name)
        return function(self.trace, str(path)) if function else None

    def _gpu(self, question: str, place: ScriptPlace) -> Any:
        major, minor = self.assumed.sm
        answers = {
            "is_available": True,
            "device_count": 1,
            "current_device": 0,
            "get_device_capability": self.assumed.sm,
            "get_device_properties": Object({"major": major, "minor": minor}),
            "get_device_name": UNKNOWN,
        }
        if question not in answers:
            return UNKNOWN
        self.trace.gpu_questions[place] = question
        if question in ("get_device_capability", "get_device_properties"):
            self.trace.asked.add("sm")
        if self.assumed.gpu or place.node in self.assumed.patched:
            return answers[question]
        if question in ("is_available", "device_count"):
            return False
        raise Raised

    def _command(self, name: str, command: object) -> Any:
        words = " ".join(str(w) for w in leaves(command) if is_path(w))
        if not re.search(r"nvcc(\.exe)? (-V|--version)$", words):
            self.trace.commands.append(words)
            return UNKNOWN
        self.trace.asked.add("cuda")
        output = f"Cuda compilation tools, release {self.assumed.cuda}, V{self.assumed.cuda}.0\n"
        if name.endswith("output"):
            return Output(output)
        return Object({"stdout": Output(output), "returncode": 0, "read": Output(output)})


class Output(str):
    """What a command printed or a file holds, whether it is read as text or as bytes."""

    def decode(self, *_: object, **__: object) -> str:
        return str(self)


def _exists(trace: Trace, path: str, *, file: bool = True, folder: bool = True) -> Any:
    name = trace.relative(path)
    if name.startswith(".."):
        return UNKNOWN
    if (file and name in trace.repo) or (folder and trace.repo.under(name)):
        return True
    # It may be a submodule that setup checks out, or something that the script makes.
    return UNKNOWN if not name.endswith((".cu", ".cpp")) else False


def _read(trace: Trace, path: str, *_: object) -> Any:
    name = trace.relative(path)
    if name not in trace.repo:
        return UNKNOWN
    trace.read.add(name)
    return trace.repo[name].text


def _open(trace: Trace, path: str, *_: object) -> Any:
    text = _read(trace, path)
    return Object({"read": Output(text)}) if isinstance(text, str) else UNKNOWN


def _listdir(trace: Trace, path: str) -> Any:
    return [posixpath.basename(found) for found in _glob(trace, f"{path}/*")] or UNKNOWN


def _walk(trace: Trace, path: str) -> Any:
    folders: dict[str, list[str]] = {}
    for found in _glob(trace, f"{path}/**/*.*"):
        folders.setdefault(posixpath.dirname(found), []).append(posixpath.basename(found))
    return [(folder, [], names) for folder, names in folders.items()]


def _glob(trace: Trace, pattern: str) -> list[str]:
    fixed = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    base = trace.relative(fixed)
    parts = [part for part in pattern[len(fixed) :].split("/") if part not in ("", ".")]
    skip = 0 if base == "." else len(base) + 1
    found = set()
    for path in trace.repo.under(base):
        names = path[skip:].split("/")
        if "**" in parts:
            head = parts.index("**")
            tail = len(parts) - head - 1
            tried = [*names[:head], "", *names[max(head, len(names) - tail) :]]
        else:
            tried = names = names[: len(parts)]
        if len(tried) == len(parts) and all(map(fnmatch.fnmatchcase, tried, parts)):
            found.add(posixpath.join(fixed, *names))
    return sorted(found)


_PATH_METHODS: dict[str, Callable[..., Any]] = {
    "exists": _exists,
    "is_file": lambda trace, path: _exists(trace, path, folder=False),
    "is_dir": lambda trace, path: _exists(trace, path, file=False),
    "read_text": _read,
    "iterdir": lambda trace, path: [PurePosixPath(found) for found in _glob(trace, f"{path}/*")],
}
_ON_PATHS: dict[str, Callable[..., Any]] = {
    "os.path.abspath": Trace.absolute,
    "os.path.realpath": Trace.absolute,
    "os.path.relpath": lambda trace, path, start=".": posixpath.relpath(
        trace.absolute(path), trace.absolute(start)
    ),
    "os.path.exists": _exists,
    "os.path.isfile": _PATH_METHODS["is_file"],
    "os.path.isdir": _PATH_METHODS["is_dir"],
    "os.listdir": _listdir,
    "os.walk": _walk,
    "glob.glob": _glob,
    "glob.iglob": _glob,
    "open": _open,
    "io.open": _open,
}
_CONSTANTS = {
    "os.sep": "/",
    "os.path.sep": "/",
    "os.pardir": "..",
    "os.curdir": ".",
    "torch.version.hip": None,
    "torch.utils.cpp_extension.CUDA_HOME": TOOLKIT,
    "torch.utils.cpp_extension.ROCM_HOME": None,
    "torch.utils.cpp_extension.HIP_HOME": None,
    "torch.utils.cpp_extension.IS_HIP_EXTENSION": False,
    "sys.path": (ROOT,),
}
_RESULTS = {
    "cffi.FFI": Outside("cffi.FFI"),
    "platform.machine": "x86_64",
    "torch.backends.mps.is_available": False,
    "torch.backends.cuda.is_built": True,
    "torch.xpu.is_available": False,
    "torch.utils.cpp_extension._find_cuda_home": TOOLKIT,
}
