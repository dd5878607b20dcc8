"""Running gcc, g++ or nvcc with arguments that fit the plan, by way of the cache."""

import os
import re
import subprocess
import sys
import tempfile
from typing import List, NamedTuple, Optional, Sequence, Tuple

from . import caching, flags
from .settings import PLAIN_C, TORCH_ABI, Settings, read, say

_ABI = "-D_GLIBCXX_USE_CXX11_ABI="
_ASK_FOR_ABI = "import torch; print(int(torch.compiled_with_cxx11_abi()))"


class _Fallback(NamedTuple):
    error: bytes  # a pattern for the failures that it may mend
    words: List[str]
    warning: str


def main(file: str, program: str, *written: str) -> None:
    settings = read(file)
    os.environ["ENVSOLVE_COMPILING"] = "1"  # nvcc's own calls of gcc then pass by the shim
    words = flags.fitted(program, written, settings)
    if os.environ.get(TORCH_ABI):
        words = [_ABI + _torch_abi() if word.startswith(_ABI) else word for word in words]
    if program == "g++" and _is_plain_c(words):
        program, words = "gcc", [word for word in words if not word.startswith("-std=c++")]
    else:
        _report(program, written, words)
    if program == "nvcc":
        words = _with_host_compiler(words, settings)
    compiler = {"gcc": settings.cc, "g++": settings.cxx, "nvcc": settings.nvcc}[program]
    fallback = _torchs_pybind11(words, settings)
    if program == "nvcc" and not fallback:
        fallback = _own_targets(words, written, settings)
    code = _run(compiler, words, fallback, settings)
    sys.exit(code if code >= 0 else 128 - code)


def _run(compiler: str, words: List[str], fallback: Optional[_Fallback], settings: Settings) -> int:
    if not fallback:
        return caching.run(compiler, words, settings)
    code, errors = _attempt(compiler, words, settings)
    if code > 0 and re.search(fallback.error, errors):
        code, errors = _attempt(compiler, fallback.words, settings)
        if not code:
            say("warning", fallback.warning)
    sys.stderr.buffer.write(errors)
    return code


def _attempt(compiler: str, words: List[str], settings: Settings) -> Tuple[int, bytes]:
    with tempfile.TemporaryFile() as errors:
        code = caching.run(compiler, words, settings, errors)
        errors.seek(0)
        return code, errors.read()


def _report(program: str, written: Sequence[str], words: Sequence[str]) -> None:
    """Say how the command differs from the one that the build gave."""
    gone = " ".join(word for word in written if word not in words)
    new = " ".join(word for word in words if word not in written)
    if gone and new:
        say("note", f"{program} is given {new} in place of {gone}")
    elif gone or new:
        say("note", f"{program} is {'also' if new else 'not'} given {gone or new}")


def _torch_abi() -> str:
    return subprocess.check_output([sys.executable, "-I", "-c", _ASK_FOR_ABI]).decode().split()[-1]


def _is_plain_c(words: Sequence[str]) -> bool:
    """Tell whether it compiles C, which torch's ninja build gives to the C++ compiler."""
    sources = os.environ.get(PLAIN_C, "").splitlines()
    return bool(sources) and any(os.path.abspath(word) in sources for word in words)


def _with_host_compiler(words: List[str], settings: Settings) -> List[str]:
    others, host = flags.split_host_compiler(words)
    if flags.is_other_compiler(host) or not others:
        return words
    same = ("", "gcc", "g++", settings.cc, settings.cxx)
    if host not in same and not host.startswith(settings.prefix + "/"):
        say("note", f"nvcc is given the environment's compiler in place of {host}")
    return [*others, "-ccbin", settings.cxx]


def _torchs_pybind11(words: List[str], settings: Settings) -> Optional[_Fallback]:
    """Return a try with torch's pybind11. An old copy in the repo fails with a newer Python."""
    for word, following in zip(words, [*words[1:], ""]):
        folder = word[2:] or following
        if word.startswith("-I") and os.path.isfile(os.path.join(folder, "pybind11/pybind11.h")):
            if "site-packages" in folder or not settings.pybind11:
                return None
            return _Fallback(
                rb"pybind11/[\w/]+\.h[:(][\d:)]+ (fatal )?error",
                ["-I" + settings.pybind11, *words],
                "the repo's pybind11 does not compile, so torch's is used",
            )
    return None


def _own_targets(
    words: List[str], written: Sequence[str], settings: Settings
) -> Optional[_Fallback]:
    own = flags.with_own_targets(words, written, settings)
    if not own:
        return None
    source = os.path.basename(next((word for word in words if word.endswith(".cu")), "a file"))
    warning = (
        f"{source} does not compile for the planned GPUs, so it keeps the architectures that its "
        "build names. Its kernels run only on those."
    )
    return _Fallback(rb"error", own, warning)
