"""Compiling with as little of torch's headers as will do, and remembering how much that was."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import IO, List, Optional, Sequence

from .settings import HEADERS, WRAPPER, Settings

# `lean` lacks the declarations that the source cannot reach, and `hollow` the interpreter too.
_WAYS = ("hollow", "lean", "full")
_LINK_TIME = re.compile(r"-flto\b")  # a body that is missed would show only when linking


def _first_way(command: List[str], folders: Sequence[str], settings: Settings, memo: Path) -> str:
    if not (settings.wrapper and any(os.path.isdir(f"{folder}/ATen") for folder in folders)):
        return "full"
    least = {os.environ.get(HEADERS), *(way for way in _WAYS if (memo / way).exists())}
    if any(_LINK_TIME.search(word) for word in command):
        least.add("lean")
    return next((way for way in reversed(_WAYS) if way in least), _WAYS[0])


def _cut(command: List[str], way: str, settings: Settings, errors: IO[bytes]) -> int:
    if command[0] == settings.nvcc:  # it has gcc preprocess by itself
        words = [f"-Xcompiler=-wrapper,{WRAPPER}"]
    else:
        words = ["-no-integrated-cpp", "-wrapper", WRAPPER]
    env = {**os.environ, HEADERS: way, "PATH": f"{settings.wrapper}:{os.environ.get('PATH', '')}"}
    done = subprocess.run([*command, *words], stderr=subprocess.PIPE, env=env)
    if not done.returncode:
        errors.write(done.stderr)
        errors.flush()
    return done.returncode


def run(
    command: List[str],
    folders: Sequence[str],
    settings: Settings,
    memo: Path,
    errors: Optional[IO[bytes]],
) -> int:
    """Run a compiler, and return its exit code. Only the full headers' errors are shown.

    `folders` are its include path. `memo` is a folder for this source and these flags.
    """
    first = _first_way(command, folders, settings, memo)
    for way in _WAYS[_WAYS.index(first) :]:
        if way == "full":
            code = subprocess.call(command, stderr=errors)
        else:
            code = _cut(command, way, settings, errors or sys.stderr.buffer)
        if not code:
            break
    if not code and way != first:
        with contextlib.suppress(OSError):
            memo.mkdir(parents=True, exist_ok=True)
            (memo / way).touch()
    return code
