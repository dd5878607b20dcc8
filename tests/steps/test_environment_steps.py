"""The steps that run inside the environment, in a real venv with stand-ins for torch and uv."""

import ast
import json
import os
import struct
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from envsolve import steps
from tests.support import REPO, program, resolved

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
TORCH = {
    "torch/__init__.py": """from types import SimpleNamespace as N
__version__, version, cuda = "2.1.2+cu121", N(cuda="12.1"), N(is_available=lambda: False)
ops = N(load_library=print)""",
    "torch/utils/__init__.py": "",
    "torch/utils/cpp_extension.py": "import os\nCUDA_HOME = os.environ['CUDA_HOME']",
    "torch-2.1.2.dist-info/RECORD": "",
}


def fat_binary(kind, sm):
    entry = struct.pack("<HHIQ12xI32x", kind, 0x101, 64, 8, sm) + bytes(8)
    return b".nv_fatbin" + struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


@pytest.fixture
def env(make_repo, tmp_path):
    repo = make_repo(REPO | {"requirements.txt": "torch==2.1.2\ntqdm==4.66.1\neinops"})
    resolved(repo, "--sources", "pypi,conda-forge", "--as-of", "2024-03-01")
    prefix = tmp_path / "env"
    venv.create(prefix, symlinks=True)
    (prefix / "envsolve").mkdir()
    make_repo(TORCH, f"env/{SITE}")
    program(prefix / "bin/nvcc", "echo 'release 12.1, V12.1.105'")
    program(prefix / "bin/g++", "echo 11.4.0")
    program(prefix / "bin/uv", f'echo "${{*:5}}" >>{prefix}/calls; [[ "$*" != *${{BAD:-never}}* ]]')

    def step(*words, **variables):
        tools = {"CUDA_HOME": str(prefix), "CC": "gcc", "CXX": "g++"}
        variables = os.environ | tools | {"PATH": f"{prefix}/bin:/usr/bin:/bin"} | variables
        command = [prefix / "bin/python", repo / ".envsolve/steps", *words]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def install(library):
        origin = json.dumps({"url": repo.as_uri()})
        files = {"op.so": library, "op-1.dist-info/direct_url.json": origin}
        make_repo(files | {"op-1.dist-info/RECORD": "op.so,,\n"}, f"env/{SITE}")

    step.install, step.prefix = install, prefix
    step.calls = lambda: (prefix / "calls").read_text().splitlines()
    return step


def failures(done):
    return {c["name"]: c["detail"] for c in json.loads(done.stdout)["checks"] if not c["ok"]}


@pytest.mark.parametrize(
    ("library", "failure"),
    [
        (fat_binary(2, 86), None),
        (fat_binary(2, 80), None),
        (fat_binary(1, 70), None),
        (fat_binary(2, 75), "cannot run on NVIDIA GeForce RTX 3090"),
        (fat_binary(2, 89), "cannot run on"),
        (b"only C++", "without its CUDA part"),
        (None, "is not built"),
    ],
)
def test_verify_demands_code_for_the_gpu(env, library, failure):
    if library:
        env.install(library)
    done = env("verify", "--json")
    assert done.returncode == bool(failure)
    assert (failure or "{}") in str(failures(done))


def test_verify_fails_for_a_library_that_does_not_import(env):
    env.install(fat_binary(2, 86) + b"PyInit_op")
    assert list(failures(env("verify", "--json"))) == ["import op"]


def test_verify_fails_for_the_machines_own_tools(env, tmp_path):
    env.install(fat_binary(2, 86))
    program(tmp_path / "env-other/bin/nvcc", "echo 'release 12.1, V12.1.105'")
    program(tmp_path / "c++", "echo 13.2.0")
    done = env("verify", "--json", CUDA_HOME=f"{tmp_path}/env-other", CXX=f"{tmp_path}/c++")
    assert list(failures(done)) == ["compiler", "nvcc"]


def test_requirements_are_dated_and_installed_once(env):
    env("requirements")
    env("requirements")
    (call,) = env.calls()
    assert "--exclude-newer 2024-03-01" in call


def test_one_impossible_requirement_does_not_cost_the_others(env):
    done = env("requirements", BAD="tqdm==4.66.1")
    assert done.returncode == 0
    assert "tqdm==4.66.1 cannot be installed" in done.stderr
    assert {"einops", "tqdm"} <= {call.split()[-1] for call in env.calls()}
    (env.prefix / "envsolve/done").rename(env.prefix / "old")
    env("requirements", BAD="einops")
    assert "not installed: einops" in env("verify").stderr


def test_a_half_installed_package_is_installed_again(env, make_repo):
    site = make_repo({"x-1.dist-info/RECORD": "x.py,,\n"}, f"env/{SITE}")
    env("torch", "torch==2.1.2")
    assert [path.name for path in site.glob("*.dist-info")] == ["torch-2.1.2.dist-info"]


def test_torchs_wheels_become_linkable(env, make_repo):
    wheel = {"nvidia/cublas/lib/libcublas.so.12": "blas", "nvidia/cublas/include/cublas_v2.h": "h"}
    make_repo(wheel | {"nvidia/cuda_runtime/include/cuda_runtime.h": ""}, f"env/{SITE}")
    env("link")
    assert (env.prefix / "envsolve/lib/libcublas.so").read_text() == "blas"
    assert os.listdir(env.prefix / "envsolve/include") == ["cublas_v2.h"]


def test_the_steps_are_python_3_6():
    for path in Path(steps.__file__).parent.glob("*.py"):
        assert ast.parse(path.read_text(), feature_version=(3, 6))


def test_the_users_uv_settings_cannot_swap_torchs_build(env):
    program(env.prefix / "bin/uv", f'echo "${{UV_TORCH_BACKEND:-unset}}" >>{env.prefix}/calls')
    env("torch", "torch==2.1.2", UV_TORCH_BACKEND="cpu")
    assert set(env.calls()) == {"unset"}


@pytest.mark.parametrize(("mark", "version"), [("x", "0.0.0"), (".git/HEAD", ""), ("PKG-INFO", "")])
def test_a_version_is_made_up_only_where_none_can_be_found(env, make_repo, mark, version):
    make_repo({mark: ""})
    assert env("build-version", ".").stdout == f"{version}\n"
