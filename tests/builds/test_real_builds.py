"""Real builds, from the generated files alone, with the machine's own nvcc left on PATH."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.sdists import SDISTS, cuobjdump, judge, unpack
from tests.builds import debian_cuda

pytestmark = pytest.mark.build
PROBE = Path(__file__).parents[2] / "benchmarks" / "probe"
CACHE = Path.home() / ".cache" / "envsolve-tests"


@pytest.fixture
def build(tmp_path):
    """Resolve and set up, judge the result with cuobjdump, and return the plan."""
    made = []

    def run(repo, load, sm, *flags, **env):
        resolve = [sys.executable, "-m", "envsolve", "resolve", repo, "--json", *flags]
        plan = json.loads(subprocess.check_output(resolve, env=os.environ | env))
        out = repo / ".envsolve"
        made.append(out / "env")
        wrong = {"CUDA_HOME": "/usr/local/cuda", "CC": "false", "CXX": "false"}
        subprocess.run(["bash", out / "setup.sh"], env=os.environ | wrong, check=True)
        assert judge(out / "env.sh", load, sm, cuobjdump(CACHE / "tools")) == ""
        nvcc = ["bash", "-c", 'source "$0" && nvcc --version', out / "env.sh"]
        assert f"release {plan['toolkit']['version']}," in subprocess.check_output(nvcc, text=True)
        return plan

    yield run
    for prefix in made:
        shutil.rmtree(prefix.resolve(), ignore_errors=True)


@pytest.fixture
def probe(tmp_path):
    return Path(shutil.copytree(PROBE, tmp_path / "my probe"))


@pytest.mark.parametrize(("gpu", "sm"), [("RTX 3090", 86), ("RTX 5090", 120)])
@pytest.mark.parametrize("name", ["diso", "torch-cluster"])
def test_sdist(build, tmp_path, name, gpu, sm):
    repo = unpack(SDISTS[name], tmp_path / "source")
    build(repo, SDISTS[name].load, sm, "--gpu", gpu, "--sources", "pypi,conda-forge")


def test_cuda_11_as_installed(build, probe):
    home = debian_cuda.unpack(CACHE / "cuda-11.8")
    flags = ["--gpu", "RTX 3090", "--torch", "1.13", "--sources", "pypi,conda-forge,system"]
    plan = build(probe, "import probe_cuda", 86, *flags, CUDA_HOME=str(home))
    assert plan["toolkit"] == {"version": "11.8", "source": "system"}


def test_cuda_12_from_conda_forge(build, probe):
    flags = ["--gpu", "RTX 3090", "--torch", "2.1", "--sources", "pypi,conda-forge"]
    plan = build(probe, "import probe_cuda", 86, *flags)
    assert plan["toolkit"] == {"version": "12.1", "source": "conda-forge"}


def test_cuda_13_from_wheels_alone(build, probe):
    flags = ["--gpu", "RTX 5090", "--torch", "2.11", "--sources", "pypi"]
    plan = build(probe, "import probe_cuda", 120, *flags)
    assert plan["toolkit"] == {"version": "13.0", "source": "pypi"}
    assert plan["recipe"]["manager"] == "venv"
