"""Telling that a script stopped for want of something that is no part of an environment."""

import argparse
import os
import re
import socket
import subprocess
import traceback
from pathlib import Path
from typing import Callable, List
from urllib.error import URLError

from .confinement import is_refusal, refuses_writes, withheld
from .faults import chain, frames, lines_to
from .files import message_of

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
_CODE = re.compile(r"\.(?:so|pyd|dll|py|ipynb|pyx|cu|cuh|c|cc|cpp|h)\b")
_UNBUILT = re.compile(_CODE.pattern + r"|build|compile|install|librar|CUDA_HOME", re.IGNORECASE)


def has_driver() -> bool:
    windows = Path(os.environ.get("SYSTEMROOT", "/"), "System32", "nvcuda.dll")
    return any(path.exists() for path in (Path("/dev/nvidiactl"), Path("/dev/dxg"), windows))


def wanted(error: BaseException, is_own: Callable[[str], bool]) -> str:
    """Return what the script wants, such as `a GPU`, if that is why it stopped."""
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
    if _is_from_confinement(errors, stack, is_own):
        return "the network or a file to write"
    if any("google.colab" in _line_of(cause) for cause in errors if isinstance(cause, ImportError)):
        return "Colab"
    if not stack or any(isinstance(cause, (ImportError, SyntaxError)) for cause in errors):
        return ""
    files = " ".join(frame.filename for frame in stack)
    if _BUILDERS.search(files):
        return ""
    if isinstance(error, EOFError) or _PARSERS.search(stack[-1].filename):
        return "its arguments"
    not_downloaded = isinstance(error, OSError) and _DOWNLOADERS.search(files)
    if not_downloaded or any(map(_is_absent_data, errors)):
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


def _is_from_confinement(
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


def wanted_in_log(log: str) -> str:
    """As `wanted`, for the last words of a process that native code ended."""
    if not has_driver() and _NO_GPU.search(log):
        return "a GPU"
    return "a display" if _NO_DISPLAY.search(log) else ""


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
