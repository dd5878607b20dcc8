"""What an error that an import raised means.

Python and the GPU libraries give some of these facts in the words of the error alone.
"""

import argparse
import os
import re
import socket
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional
from urllib.error import URLError

from .confinement import is_refusal, refuses_writes, withheld
from .files import message_of
from .own_code import text_of

_NO_NAME = (
    re.compile(r"cannot import name '(?P<name>\w+)'(?: from [\w ]*'(?P<module>[\w.]+)')?"),
    re.compile(r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'"),
)
_NO_GPU = re.compile(
    r"no NVIDIA driver|No CUDA GPUs|CUDA (?:driver|unavailable)|lib(?:cuda\.so|nvidia-)|nvcuda"
    r"|InsufficientDriver|NO_DEVICE|NoDevice|no CUDA-capable|NVML|0 active drivers|nvidia-smi"
    r"|Unknown compute capability|cuda\.is_available\(\) is False|only supported with GPUs"
)
_NO_DISPLAY = re.compile(
    r"NoSuchDisplay|\bDISPLAY\b|'headless' is currently running|X server|connect to display"
)
_ASKS_FOR_GPU = re.compile(r"cuda\.(?:is_available|device_count|get_device_\w+)")
_ASKS_TERMINAL = re.compile(r"stty size|os\.get_terminal_size")
_ASKS_FOR_INPUT = re.compile(
    r"\b(?:exists|isfile|isdir|is_file|is_dir|glob|listdir|argv|environ|getenv)\b"
)
_PARSERS = re.compile(
    r"[/\\](?:(?:config)?argparse\.py|optparse\.py|(?:click|absl|tyro|fire)[/\\])"
)
_BUILDERS = re.compile(r"cpp_extension|subprocess|ctypes|distutils|importlib[/\\_]metadata")
_DOWNLOADERS = re.compile(r"[/\\](?:huggingface_hub|requests|urllib3|hub\.py)")
_STARTS_PROGRAM = re.compile(r"os\.system|subprocess\.|check_(call|output)")
BUILD_COMMAND = re.compile(r"(system|call|run|Popen)\(.*\b(c?make|nvcc|gcc|g\+\+|setup\.py)")
_PRINTED = re.compile(
    r'File "(?P<file>.*)", line (?P<line>\d+), in \w+\n(?:    .*\n)*'
    r"(?P<detail>ModuleNotFoundError: No module named '(?P<module>[\w.]+)')\s*\Z"
)
_CODE = re.compile(r"\.(?:so|pyd|dll|py|ipynb|pyx|cu|cuh|c|cc|cpp|h)\b")
_UNBUILT = re.compile(_CODE.pattern + r"|build|compile|install|librar|CUDA_HOME", re.IGNORECASE)


def problem(kind: str, detail: str, **known: object) -> Dict[str, Any]:
    """One failure, with the fields of model/failures.py that are known."""
    fields = {name: value for name, value in known.items() if value is not None}
    blank = dict.fromkeys(("module", "name", "file", "traceback"), "")
    return {"kind": kind, "detail": detail, "fatal": True, "line": 0, **blank, **fields}


def has_driver() -> bool:
    windows = Path(os.environ.get("SYSTEMROOT", "/"), "System32", "nvcuda.dll")
    return any(path.exists() for path in (Path("/dev/nvidiactl"), Path("/dev/dxg"), windows))


def chain(error: BaseException) -> List[BaseException]:
    """The error, then each one that led to it."""
    errors = [error]
    while len(errors) < 20:
        cause = errors[-1].__cause__ or errors[-1].__context__
        if cause is None:
            break
        errors.append(cause)
    return errors


def frames(error: BaseException) -> List[traceback.FrameSummary]:
    """Without those of the import system and of this package."""
    ours = (os.path.dirname(__file__) + os.sep, "<frozen importlib")
    found = traceback.extract_tb(error.__traceback__)
    return [frame for frame in found if not frame.filename.startswith(ours)]


def describe(error: BaseException) -> Dict[str, Any]:
    """A missing module or name counts for more than the error that it was turned into."""
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    for cause in [*chain(error), error]:
        where = [f for f in frames(cause) if f.name not in ("__getattr__", "import_module")]
        where = [frame for frame in where if not _is_python_s(frame.filename)] or where
        file, line = (_source(where[-1].filename), where[-1].lineno) if where else ("", 0)
        first = "".join(message_of(cause).strip().splitlines()[:1])
        found = problem("error", f"{type(cause).__name__}: {first}"[:500], file=file, line=line)
        found["traceback"] = text[-8000:]
        if isinstance(cause, SyntaxError) and os.path.isfile(cause.filename or ""):
            found.update(file=cause.filename, line=cause.lineno or 0)
        if isinstance(cause, ModuleNotFoundError) and cause.name:
            return dict(found, kind="missing-module", module=cause.name)
        if isinstance(cause, (ImportError, AttributeError)):
            for match in filter(None, (pattern.search(first) for pattern in _NO_NAME)):
                module = match.group("module") or getattr(cause, "name", "")
                return dict(found, kind="missing-name", module=module, name=match.group("name"))
    return found


def _is_python_s(file: str) -> bool:
    """An error inside the standard library is its caller's."""
    inside = file.startswith((os.path.dirname(os.__file__) + os.sep, "<frozen "))
    return inside and "-packages" not in file


def _source(file: str) -> str:
    """Code that Cython compiled names its file from the folder that holds its package."""
    paths = (os.path.join(folder, file) for folder in sys.path)
    return next(filter(os.path.isfile, paths), file)


def excuse(error: BaseException, is_own: Callable[[str], bool]) -> str:
    """What the code waits for that is no part of an environment, if that is why it stopped."""
    errors, stack = chain(error), frames(error)
    if not has_driver() and any(_NO_GPU.search(message_of(cause)) for cause in errors):
        return "a GPU"
    # With TORCH_CUDA_ARCH_LIST emptied, torch builds for the GPUs in sight and trips on none.
    in_arch_flags = [frame.name for frame in stack[-1:]] == ["_get_cuda_arch_flags"]
    if not has_driver() and isinstance(error, IndexError) and in_arch_flags:
        return "a GPU"
    headless = os.name != "nt" and not os.environ.get("DISPLAY")
    if headless and any(_NO_DISPLAY.search(repr(cause)) for cause in errors):
        return "a display"
    if _is_confinement_s(errors, stack, is_own):
        return "the network or a file to write"
    if any(
        isinstance(cause, ImportError) and "google.colab" in _line_of(cause) for cause in errors
    ):
        return "Colab"
    if not stack or any(isinstance(cause, (ImportError, SyntaxError)) for cause in errors):
        return ""
    files = " ".join(frame.filename for frame in stack)
    if _BUILDERS.search(files):
        return ""
    if isinstance(error, EOFError) or _PARSERS.search(stack[-1].filename):
        return "its arguments"
    if any(map(_is_absent_data, errors)) or (
        isinstance(error, OSError) and _DOWNLOADERS.search(files)
    ):
        return "a dataset or a checkpoint"
    raised = [f for f in stack if f.name != "__getitem__" and "_sitebuiltins" not in f.filename][-1]
    near = lines_to(raised) if is_own(raised.filename) else ""
    if not has_driver() and _ASKS_FOR_GPU.search(near):
        return "a GPU"
    if _ASKS_TERMINAL.search(near):
        return "a terminal"
    checks = (AssertionError, IndexError, KeyError, OSError, RuntimeError, ValueError, SystemExit)
    by_hand = type(error) is Exception or isinstance(error, checks)
    asks = _ASKS_FOR_INPUT.search(near) or (near and _rejects_options(error, raised))
    if by_hand and asks and not _UNBUILT.search(f"{near} {message_of(error)}"):
        return "its data or its arguments"
    return ""


def _is_confinement_s(
    errors: List[BaseException], stack: List[traceback.FrameSummary], is_own: Callable[[str], bool]
) -> bool:
    paths = filter(os.path.isabs, withheld())
    if any(map(is_refusal, errors)) or any(path in str(errors[0]) for path in paths):
        return True
    if refuses_writes() and any("pyximport" in frame.filename for frame in stack):
        return True
    own = [frame for frame in stack if is_own(frame.filename)]
    if not own or isinstance(errors[0], (OSError, SyntaxError)):
        return False
    # A program that the script started tells nothing of why it failed.
    near = lines_to(own[-1])
    if BUILD_COMMAND.search(near):
        return refuses_writes()
    failed = (AssertionError, RuntimeError, SystemExit, subprocess.CalledProcessError)
    return isinstance(errors[0], failed) and bool(_STARTS_PROGRAM.search(near))


def excuse_in(log: str) -> str:
    """As `excuse`, for the last words of a process that native code ended."""
    if not has_driver() and _NO_GPU.search(log):
        return "a GPU"
    return "a display" if _NO_DISPLAY.search(log) else ""


def last_words(log: str) -> Optional[Dict[str, Any]]:
    """The missing module of a script that catches every error, prints it and ends."""
    match = _PRINTED.search(log)
    if not match:
        return None
    place = {"file": match["file"], "line": int(match["line"]), "traceback": log}
    return problem("missing-module", match["detail"], module=match["module"], **place)


def lines_to(frame: traceback.FrameSummary) -> str:
    """Its line, and the two before it."""
    return "\n".join(text_of(frame.filename).splitlines()[: frame.lineno][-3:])


def _rejects_options(error: BaseException, raised: traceback.FrameSummary) -> bool:
    """Whether a function that was given the parsed, empty command line refused to go on."""
    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    given = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    parsed = any(isinstance(frame.f_locals.get(name), argparse.Namespace) for name in given)
    return parsed and (raised.line or "").startswith(("raise ", "assert "))


def _line_of(error: BaseException) -> str:
    return "".join(lines_to(frame).rpartition("\n")[2] for frame in frames(error)[-1:])


def _is_absent_data(error: BaseException) -> bool:
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return not _CODE.search(message_of(error))
    return isinstance(error, (URLError, ConnectionError, socket.gaierror, socket.timeout))
