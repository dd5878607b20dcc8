import textwrap

import pytest

from envsolve.model.project import Needs
from envsolve.scanning.builds import read_builds
from envsolve.scanning.tree import Tree

IMPORTS = """\
import glob, os, subprocess, sys
import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, CppExtension, CUDAExtension
"""


@pytest.fixture
def read(make_repo):
    """Read a repo of indented texts. A setup.py gets the usual imports, as its lines 1 to 4."""

    def run(files, needs=None):
        texts = {
            path: (IMPORTS if path.endswith("setup.py") else "")
            + textwrap.dedent(text).lstrip("\n")
            for path, text in files.items()
        }
        return read_builds(Tree(make_repo(texts)), needs or Needs())

    return run
