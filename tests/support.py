"""A small repo with a CUDA extension, and the CLI, for tests of the whole flow."""

import json

from typer.testing import CliRunner

from envsolve.cli.commands import application

SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

op = CUDAExtension("op", ["op.cu"])
setup(name="op", ext_modules=[op], cmdclass={"build_ext": BuildExtension})
"""
KERNEL = "#include <torch/extension.h>\n__global__ void nothing() {}\n"
OLD_KERNEL = KERNEL + 'void check(at::Tensor x) { AT_CHECK(x.is_cuda(), "on the CPU"); }\n'
REPO = {"setup.py": SETUP, "op.cu": KERNEL, "requirements.txt": "torch==2.1.2\ntqdm\n"}


def cli(*words):
    return CliRunner().invoke(application(), [str(word) for word in words], catch_exceptions=False)


def resolved(repo, *flags, gpu="RTX 3090"):
    result = cli("resolve", repo, "--gpu", gpu, "--json", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": code, "metadata": {}, "nbformat": 4}, indent=1)


def commands(command, name="envsolve"):
    """Yield a command and all that lie beneath it, each with its whole name."""
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")
