"""The steps that run inside the environment, in a real venv with stand-ins for torch and uv."""

import json
import os
import struct
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.setup import step as steps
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
        command = steps.command(repo / ".envsolve", prefix, *words)
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def install(library):
        origin = json.dumps({"url": repo.as_uri()})
        files = {"op.so": library, "op-1.dist-info/direct_url.json": origin}
        make_repo(files | {"op-1.dist-info/RECORD": "op.so,,\n"}, f"env/{SITE}")

    step.install, step.prefix = install, prefix
    step.plan = repo / ".envsolve/envsolve.json"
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
    done = env("verify")
    assert done.returncode == bool(failure)
    assert (failure or "{}") in str(failures(done))


def test_verify_fails_for_a_library_that_does_not_import(env):
    env.install(fat_binary(2, 86) + b"PyInit_op")
    assert list(failures(env("verify"))) == ["import op"]


def test_verify_fails_for_the_machines_own_tools(env, tmp_path):
    env.install(fat_binary(2, 86))
    program(tmp_path / "env-other/bin/nvcc", "echo 'release 12.1, V12.1.105'")
    program(tmp_path / "c++", "echo 13.2.0")
    done = env("verify", CUDA_HOME=f"{tmp_path}/env-other", CXX=f"{tmp_path}/c++")
    assert list(failures(done)) == ["compiler", "nvcc"]


@pytest.mark.parametrize(("compiler", "flag"), [("gcc", "-ccbin"), ("msvc", "--use-local-env")])
def test_the_test_kernel_is_compiled_with_the_compiler_that_was_entered(env, compiler, flag):
    program(env.prefix / "bin/nvcc", f'echo "$@" >>{env.prefix}/calls')
    plan = json.loads(env.plan.read_text())
    plan["compiler"]["name"] = compiler
    env.plan.write_text(json.dumps(plan))
    env("verify")
    (kernel,) = (call.split() for call in env.calls() if "kernel.cu" in call)
    assert {"-ccbin", "--use-local-env"} & set(kernel) == {flag}


def test_torchs_wheels_become_linkable(env, make_repo):
    wheel = {"nvidia/cublas/lib/libcublas.so.12": "blas", "nvidia/cublas/include/cublas_v2.h": "h"}
    make_repo(wheel | {"nvidia/cuda_runtime/include/cuda_runtime.h": ""}, f"env/{SITE}")
    env("link")
    assert (env.prefix / "envsolve/lib/libcublas.so").read_text() == "blas"
    assert os.listdir(env.prefix / "envsolve/include") == ["cublas_v2.h"]


def test_setup_runs_each_step_in_order_and_stops_at_a_failure(env, make_repo):
    program(env.prefix / "bin/nvcc", "echo 'release 9.0, V9.0.176'")
    done = env("fill")
    assert (env.prefix / "envsolve/bin/g++").exists()
    assert (done.returncode, "Building" in done.stderr, done.stdout) == (1, False, "")
    assert done.stderr.splitlines()[-1] == "error: verification failed: nvcc"


def test_later_builds_in_the_entered_environment_go_through_the_shim(env):
    program(env.prefix / "bin/nvcc", 'echo "$@"')
    env("compilers")
    flags = "k.cu -arch=sm_35"
    script = f'source "$0" && nvcc {flags} && $PYTORCH_NVCC {flags} && $CUDACXX {flags}'
    variables = os.environ | {"ENVSOLVE_PREFIX": str(env.prefix)}
    words = ["bash", "-c", script, env.plan.with_name("env.sh")]
    calls = subprocess.check_output(words, env=variables, text=True).splitlines()
    assert [call.split()[1] for call in calls] == ["-gencode=arch=compute_86,code=sm_86"] * 3


def test_the_bare_python_has_the_environments_variables(env):
    entered = {"ENVSOLVE_ENTERED": str(env.prefix), "ENVSOLVE_VARIABLES": "PATH CUDA_HOME"}
    (env.prefix / "envsolve/constraints.txt").write_text("numpy<2")
    env("bare-python", **entered)
    code = "import os; print(*map(os.getenv, ('CUDA_HOME', 'PATH', 'PIP_CONSTRAINT')))"
    machine = {"CUDA_HOME": "/usr/local/cuda", "PATH": "/mine"}
    seen = subprocess.check_output([env.prefix / "bin/python", "-c", code], env=machine, text=True)
    expected = ["", "/bin:/mine", "/envsolve/constraints.txt"]
    assert seen.split() == [f"{env.prefix}{end}" for end in expected]


def test_a_check_is_repeated_only_after_a_change(env, make_repo):
    repo = make_repo({"train.py": "import torch\n", "requirements.txt": "torch==2.1.2\n"})
    (repo / "setup.py").unlink()
    resolved(repo)
    file = repo / ".envsolve/envsolve.json"
    plan = json.loads(file.read_text())
    plan["recipe"]["tools"] = plan["recipe"]["packages"]["requirements"] = plan["packages"] = []
    file.write_text(json.dumps(plan))
    first, second = (env("fill").stderr for _ in range(2))
    assert ("Verifying" in first, "Verifying" in second) == (True, False)
    (repo / "train.py").write_text("import absent\n")
    assert env("fill").returncode == 1


def test_the_driver_gets_the_name_that_a_linker_asks_for(env, tmp_path):
    driver = tmp_path / "libcuda.so.1"
    driver.touch()
    assert env("link", LD_LIBRARY_PATH=f"/nowhere::{tmp_path}").returncode == 0
    assert (env.prefix / "envsolve/lib/libcuda.so").readlink() == driver


def test_the_repos_sitecustomize_runs_neither_in_the_runner_nor_in_its_pip(env, make_repo):
    repo = make_repo({"sitecustomize.py": "open(__file__ + '.ran', 'w')"})
    env("take-over")
    words = ["bash", repo / ".envsolve/setup.sh", "--undo-patches"]
    subprocess.run(words, env={"PYTHONPATH": str(repo), "PATH": os.defpath}, check=True)
    child = [env.prefix / "bin/python", "-c", ""]
    subprocess.run(child, env={"PYTHONPATH": str(repo), "ENVSOLVE_RUNNER": "1"}, check=True)
    assert not (repo / "sitecustomize.py.ran").exists()
    subprocess.run(child, env={"PYTHONPATH": str(repo)}, check=True)
    assert (repo / "sitecustomize.py.ran").exists()


def test_a_library_that_an_earlier_release_built_in_place_is_found(env, make_repo):
    library = make_repo({}) / f"op{sysconfig.get_config_var('EXT_SUFFIX')}"
    library.write_bytes(fat_binary(2, 86))
    assert failures(env("verify")) == {}
    env("take-over")  # from now on a build has a record, and this file is the user's
    assert failures(env("verify")) == {".": "is not built"}
