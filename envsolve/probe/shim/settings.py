"""What setup tells the shim, and what the shim tells setup."""

import json
import os
import sys
from typing import NamedTuple, Sequence

PROGRESS = "ENVSOLVE_PROGRESS"  # the file that setup follows while it builds
PLAIN_C = "ENVSOLVE_PLAIN_C"  # the sources that stay C, though torch gives them to g++
TORCH_ABI = "ENVSOLVE_TORCH_ABI"  # set for commands that the authors wrote for their own torch
HEADERS = "ENVSOLVE_HEADERS"  # how much of torch's headers is compiled; `full` is all
WRAPPER = "envsolve-lean"  # the script through which gcc runs its preprocessor


class Settings(NamedTuple):
    prefix: str
    repo: str
    cc: str
    cxx: str
    standard: int  # the least that torch's headers accept
    nvcc: str = ""
    toolkit: str = ""  # the folder that takes the place of the authors' /usr/local/cuda
    archs: Sequence[str] = ()  # what the plan compiles for
    sms: Sequence[int] = ()  # the planned GPUs
    nvcc_sms: Sequence[int] = ()  # what nvcc can compile for
    isolated: Sequence[int] = ()
    pybind11: str = ""  # a folder that holds torch's copy, and nothing else
    versions: str = ""  # a digest of the compilers' own
    maps_paths: bool = False  # gcc has -ffile-prefix-map
    nvcc_lists_headers: bool = False  # nvcc has -MD
    wrapper: str = ""  # the folder of WRAPPER


def read(file: str) -> Settings:
    with open(file, encoding="utf-8") as text:
        return Settings(**json.load(text))


def append(variable: str, *lines: str) -> None:
    """Add lines to the file that a variable names, if it is set."""
    if os.environ.get(variable):
        with open(os.environ[variable], "ab") as file:
            file.write(os.fsencode("".join(line + "\n" for line in lines)))


def say(kind: str, text: str) -> None:
    """Show a `note` or a `warning`: by way of setup, which would hide a compiler's output."""
    if os.environ.get(PROGRESS):
        append(PROGRESS, f"{kind} {text}")
    else:
        print(f"envsolve: {text}", file=sys.stderr, flush=True)
