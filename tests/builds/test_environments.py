"""The other ways to the same environment: from a lock, from environment.yml, from a wheel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.sdists import cuobjdump, judge
from tests.builds.test_real_builds import CACHE
from tests.support import SETUP, cli, resolved

pytestmark = pytest.mark.build
# It leaves out torch's headers, which take minutes to compile.
KERNEL = """#include <Python.h>
#include <cusparse.h>
#include "one.h"
__global__ void fill(int *x) { *x = ONE; }
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "op"};
PyMODINIT_FUNC PyInit_op() { return PyModule_Create(&definition); }
"""
PAPER = {
    "README.md": "Tested with Python 3.10 and PyTorch 2.1.2.\n\n    pip install ./ops\n",
    "requirements.txt": "numpy==1.19.2\r\nsklearn\r\ntqdm>=4.50\r\n",
    "train.py": "import torch, op, sklearn, tqdm, yaml, einops\n",
    "ops/setup.py": SETUP.replace('["op.cu"]', '["op.cu"], extra_compile_args=["-Iinclude"]'),
    "ops/op.cu": KERNEL,
    "ops/include/one.h": "#define ONE 1\n",
}
FLAGS = ("--sources", "pypi,conda-forge", "--as-of", "2023-12-20")
MANAGERS = [name for name in ("conda", "mamba", "micromamba") if shutil.which(name)]


def inside(out, *command):
    return subprocess.check_output(
        ["bash", "-c", 'source "$0" && "$@"', out / "env.sh", *command], text=True
    )


def test_a_lock_installs_the_same_packages_twice(make_repo, tmp_path):
    repo = make_repo(PAPER)
    resolved(repo, *FLAGS, "--lock")
    out, lists = repo / ".envsolve", []
    for manager, prefix in ((MANAGERS[0], tmp_path / "one"), (MANAGERS[-1], tmp_path / "two")):
        env = os.environ | {"ENVSOLVE_PREFIX": str(prefix), "ENVSOLVE_CONDA": manager}
        subprocess.run(["bash", out / "setup.sh"], env=env, check=True)
        assert judge(out / "env.sh", "import op", 86, cuobjdump(CACHE / "tools")) == ""
        inside(out, "python", repo / "train.py")
        conda = sorted(path.name for path in prefix.glob("conda-meta/*.json"))
        lists.append((conda, inside(out, "python", "-m", "pip", "list", "--format=freeze")))
        shutil.rmtree(prefix)
    assert lists[0] == lists[1]
    assert "torch==2.1.2" in lists[0][1]


@pytest.mark.parametrize("manager", MANAGERS)
def test_install_then_verify_and_doctor(make_repo, monkeypatch, manager):
    repo = make_repo(PAPER, "my paper")
    monkeypatch.setenv("ENVSOLVE_CONDA", manager)
    resolved(repo, *FLAGS)
    out = repo / ".envsolve"
    try:
        assert cli("install", out).exit_code == 0
        assert json.loads(cli("verify", out, "--json").stdout)["ok"]
        inside(out, sys.executable, "-m", "envsolve", "doctor", repo, "--gpu", "3090")
    finally:
        shutil.rmtree((out / "env").resolve(), ignore_errors=True)


def test_relative_include_dirs_and_a_version_from_git_without_git(make_repo):
    script = SETUP.replace('["op.cu"]', '["op.cu"], include_dirs=["include"]').replace(
        'name="op",', 'name="op", use_scm_version=True, setup_requires=["setuptools_scm"],'
    )
    repo = make_repo(PAPER | {"ops/setup.py": script})
    resolved(repo, *FLAGS)
    subprocess.run(["bash", repo / ".envsolve/setup.sh"], check=True)
    assert judge(repo / ".envsolve/env.sh", "import op", 86, cuobjdump(CACHE / "tools")) == ""


@pytest.mark.parametrize("python", ["3.6", "3.7"])
def test_an_old_python_builds_in_place(make_repo, python):
    repo = make_repo(
        {
            "README.md": f"Python {python}, PyTorch 1.4.0.\n\n    python setup.py develop\n",
            "requirements.txt": "tqdm\n",
            "setup.py": SETUP.replace("CUDAExt", "CppExt").replace("op.cu", "op.cpp"),
            "op.cpp": "\n".join(KERNEL.splitlines()[i] for i in (0, -2, -1)),
        }
    )
    assert resolved(repo, "--sources", "pypi,conda-forge", gpu="V100")["python"] == python
    subprocess.run(["bash", repo / ".envsolve/setup.sh"], check=True)
    where = inside(
        repo / ".envsolve", "python", "-Ic", "import torch, tqdm, op; print(op.__file__)"
    )
    assert where.startswith(str(repo / "op."))


@pytest.mark.skipif("conda" not in MANAGERS, reason="needs conda itself")
def test_environment_yml_works_alone(make_repo, tmp_path):
    repo = make_repo(PAPER | {"ops/setup.py": SETUP, "ops/one.h": "#define ONE 1\n"})
    resolved(repo, *FLAGS)
    alone = Path(shutil.copy(repo / ".envsolve/environment.yml", tmp_path))
    prefix, enter = tmp_path / "env", tmp_path / "enter.sh"
    subprocess.run(["conda", "env", "create", "-q", "-f", alone, "-p", prefix], check=True)
    enter.write_text(f'eval "$(conda shell.bash hook)" && conda activate {prefix}\n')
    build = ["bash", "-c", 'source "$0" && pip install --no-build-isolation "$1"', enter]
    subprocess.run([*build, repo / "ops"], env=os.environ | {"CUDA_HOME": "/wrong"}, check=True)
    assert judge(enter, "import op", 86, cuobjdump(CACHE / "tools")) == ""
    shutil.rmtree(prefix)


@pytest.mark.skipif(not shutil.which("pixi"), reason="needs pixi")
def test_pixi_makes_the_environment_and_builds(make_repo, tmp_path):
    repo = make_repo(PAPER | {"ops/op.cu": KERNEL + "int n = THCCeilDiv(3, 2);\n"})
    resolved(repo, *FLAGS)
    manifest, enter = repo / ".envsolve/pixi.toml", tmp_path / "enter.sh"
    # pixi would fetch its table of conda and PyPI names from a host that is not a package index.
    local = "[workspace]\nconda-pypi-map = {}"
    manifest.write_text(manifest.read_text().replace("[workspace]", local))
    subprocess.run(["pixi", "run", "--manifest-path", manifest, "build"], check=True)
    enter.write_text(f'eval "$(pixi shell-hook --shell bash --manifest-path {manifest})"\n')
    assert judge(enter, "import op, sklearn", 86, cuobjdump(CACHE / "tools")) == ""


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_envsolve_runs_when_installed_outside_the_checkout(make_repo, tmp_path, route):
    root, uv = Path(__file__).parents[2], [sys.executable, "-m", "uv", "-q"]
    source = f"git+{root.as_uri()}"
    if route == "wheel":
        subprocess.run([*uv, "build", "--out-dir", tmp_path, root], check=True)
        source = next(tmp_path.glob("*.whl"))
    subprocess.run([*uv, "venv", "-p", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "-p", tmp_path / "venv", source], check=True)
    repo = make_repo(PAPER | {"ops/op.cu": KERNEL + "int n = THCCeilDiv(3, 2);\n"})
    command = [tmp_path / "venv/bin/envsolve", "resolve", "--gpu", "3090", "--json"]
    plan = json.loads(subprocess.check_output(command, cwd=repo))
    assert (plan["torch"]["version"], len(plan["patches"])) == ("2.1.2", 1)
    assert (repo / ".envsolve/runner.pyz").exists()


CMAKE_SETUP = """import subprocess
from pathlib import Path
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, ext):
        out = Path(self.get_ext_fullpath(ext.name)).resolve().parent
        where = f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={out}"
        subprocess.check_call(["cmake", "-S", ".", "-B", self.build_temp, where])
        subprocess.check_call(["cmake", "--build", self.build_temp])

setup(name="op", ext_modules=[Extension("op", [])], cmdclass={"build_ext": Build})
"""
CMAKE = """cmake_minimum_required(VERSION 3.1)
project(op LANGUAGES CXX CUDA)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
find_package(CUDAToolkit REQUIRED)
add_library(op MODULE op.cu)
set_target_properties(op PROPERTIES PREFIX "")
target_include_directories(op PRIVATE include)
target_link_libraries(op Python::Module CUDA::cublas)
"""
BLAS = KERNEL + (
    "#include <cublas_v2.h>\n#include <curand_kernel.h>\n"
    "cublasStatus_t start(cublasHandle_t *handle) { return cublasCreate(handle); }\n"
)
LINKING = {
    "setuptools": {"ops/setup.py": PAPER["ops/setup.py"].replace("])", '], libraries=["cublas"])')},
    "cmake": {"ops/setup.py": CMAKE_SETUP, "ops/CMakeLists.txt": CMAKE},
    "cmake-with-torch": {
        "ops/setup.py": CMAKE_SETUP,
        "ops/CMakeLists.txt": CMAKE + "find_package(Torch REQUIRED)\n",
    },
}


@pytest.mark.parametrize("files", LINKING.values(), ids=LINKING)
def test_an_extension_links_cublas(make_repo, files):
    repo = make_repo(PAPER | {"ops/op.cu": BLAS} | files)
    resolved(repo, *FLAGS)
    subprocess.run(["bash", repo / ".envsolve/setup.sh"], check=True)
    assert judge(repo / ".envsolve/env.sh", "import op", 86, cuobjdump(CACHE / "tools")) == ""
