"""Real faults in a real environment: following the fix that `diagnose` prints cures each."""

import os
import re
import subprocess
import sys

import pytest
from uv import find_uv_bin

from envsolve.repair.diagnosis import diagnose

pytestmark = pytest.mark.build
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
setup(name="twice", ext_modules=[CppExtension("twice", ["twice.cpp"])],
      cmdclass={"build_ext": BuildExtension})
"""
SOURCE = """
#include <torch/extension.h>
at::Tensor twice(at::Tensor x) {
  TORCH_CHECK(x.dim(), "no ", x.sizes());
  return x + at::zeros_like(x) + x;
}
PYBIND11_MODULE(twice, m) { m.def("twice", &twice); }
"""


class Shell:
    """An activated virtual environment in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
        path = f"{folder / 'env' / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.env = dict(os.environ, PATH=path, VIRTUAL_ENV=str(folder / "env"))

    def run(self, script):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(["bash", "-ec", script], cwd=self.folder, env=self.env, **streams)

    def must(self, script):
        done = self.run(script)
        assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}"

    def install(self, packages):
        self.must(f"{find_uv_bin()} pip install {packages}")

    def finding(self, script):
        failed = self.run(script)
        assert failed.returncode, f"there is no fault: {failed.stdout[-3000:]}"
        log = self.folder / "failed.log"
        log.write_text(failed.stdout)
        return diagnose(log).findings[0]

    def cure(self, script, cause):
        found = self.finding(script)
        assert found.cause == cause
        self.must(found.fix)
        self.must(script)


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_a_release_that_a_new_pip_passes_over(shell):
    shell.install("'pip>=24.1'")
    shell.cure("python -m pip install omegaconf==2.0.6", "build-tools-too-new")


def test_pins_that_contradict_each_other(shell):
    listed = shell.folder / "requirements.txt"
    listed.write_text("requests==2.25.1\nurllib3==2.0.7\n")
    found = shell.finding("python -m pip install -r requirements.txt")
    assert found.cause == "conflicting-requirements"
    new, old = re.search(r"write (\S+) for (\S+)\.", found.fix).groups()
    listed.write_text(listed.read_text().replace(old, new))
    shell.must("python -m pip install -r requirements.txt; python -m pip check")


def test_a_conda_file_from_another_machine(shell):
    listed = shell.folder / "environment.yml"
    listed.write_text("dependencies:\n- python=3.8.5=h7579374_1\n- zlib=1.2.11=h7b6447c_3\n")
    script = "micromamba create --dry-run -y -p ./x --override-channels -c conda-forge -f *.yml"
    assert "Take `=BUILD` off each line" in shell.finding(script).fix
    listed.write_text(re.sub(r"=h\w+", "", listed.read_text()))
    shell.must(script)


def test_a_torchvision_for_another_torch(shell):
    shell.install("torch==2.8.0 numpy pillow")
    shell.install("--no-deps torchvision==0.20.1")
    shell.cure("python -c 'import torchvision'", "abi-mismatch")
    shell.must("python -m pip freeze | grep -x torch==2.8.0")


def test_a_name_that_torch_removed(shell):
    shell.install("torch==2.8.0")
    shell.cure("python -c 'from torch._six import string_classes'", "removed-torch-api")


def test_an_extension_built_for_another_torch(shell):
    (shell.folder / "setup.py").write_text(SETUP)
    (shell.folder / "twice.cpp").write_text(SOURCE)
    shell.install("torch==2.1.2 'numpy<2' 'setuptools<70' wheel")
    shell.must("python -m pip install --no-build-isolation -e .")
    shell.install("torch==2.8.0")
    script = "python -c 'import torch, twice; assert twice.twice(torch.ones(1)) == 2'"
    found = shell.finding(script)
    assert (found.cause, "delete build/" in found.fix) == ("abi-mismatch", True)
    shell.must(f"rm -rf build *.so\n{found.fix}")
    shell.must(script)


def test_a_companion_built_for_another_torch(shell):
    shell.env["FORCE_ONLY_CPU"] = "1"
    shell.install("torch==2.1.2 'numpy<2' 'setuptools<70' wheel ninja")
    shell.must("python -m pip install --no-build-isolation --no-cache-dir torch-spline-conv")
    shell.install("torch==2.8.0")
    shell.cure("python -c 'import torch_spline_conv'", "abi-mismatch")
