"""make's shell. It sees each recipe with its variables expanded, so no Makefile is patched."""

import os
import re
import sys

from .flags import TOOLKIT, is_absent, is_authors_toolkit
from .settings import read, say

_PROGRAM = re.compile(
    r"(?<![\w./+-])(?:/usr(?:/local)?/bin/(gcc|g\+\+|python)[\d.-]*"
    r"|(gcc|g\+\+)-\d[\d.]*|(python)(?:2|\d\.\d+))(?![\w./+-])"
)
_BY_PATH = re.compile(
    r"(?<![\w./+)}-])(?!/usr/local/cuda|/opt/cuda)~?(?:/[\w.-]+){0,12}"
    r"/bin/(nvcc|gcc|g\+\+|python)[\d.-]*(?=\s)"
)
_BUILT_FOR = re.compile(r"\b(lib|temp)\.linux-\w+-(\d\.\d+|cpython-\d+)")
_FORBIDDEN = re.compile(r"(?:^|[;&|(`])\s*(sudo|wget|curl|gdown|apt|apt-get)\s")


def recipe(text: str, toolkit: str, nvcc: str) -> str:
    """Return a command with the environment's paths and programs in place of the authors'."""
    text = _BY_PATH.sub(lambda m: m[1] if is_absent(m[0]) else m[0], text)
    if nvcc:
        text = text.replace(nvcc, "nvcc")
        text = TOOLKIT.sub(lambda m: toolkit if is_authors_toolkit(m) else m[0], text)
    text = _BUILT_FOR.sub(r"\1.linux-*{}*{}".format(*sys.version_info), text)
    return _PROGRAM.sub(r"\1\2\3", text)


def main(file: str, *words: str) -> None:
    *options, written = words
    forbidden = _FORBIDDEN.search(written)
    if forbidden:
        sys.exit(f"error: setup does not run {forbidden[1]}. Run this yourself: {written}")
    settings = read(file)
    text = recipe(written, settings.toolkit, settings.nvcc)
    for old, new in zip(written.split(), text.split()):
        if old != new:
            say("note", f"make's recipes get {new} in place of {old}")
    os.execvp("bash", ["bash", *options, text])
