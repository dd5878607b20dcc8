"""On a machine with a GPU, a CUDA torch and an nvcc: built kernels give the right numbers."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.build,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU"),
]
ROOT = Path(__file__).parents[2]
PATCHED = sorted((ROOT / "tests" / "fixtures" / "patched").iterdir())
AXPY = """
import torch, probe_cuda
x, y = torch.randn(2, 1000)
torch.testing.assert_close(probe_cuda.axpy(3.0, x.cuda(), y.cuda()).cpu(), 3 * x + y)
"""
OLD_CUPY = """
import cupy, torch
source = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'
@cupy.util.memoize(for_each_device=True)
def kernel():
    return cupy.cuda.compile_with_cache(source).get_function("twice")
if __name__ == "__main__":
    x = torch.arange(4.0).cuda()
    kernel()(grid=(1, 1, 1), block=(4, 1, 1), args=[x.data_ptr()])
    assert x.tolist() == [0, 2, 4, 6]
"""


def set_up(repo, gpu, **env):
    flags = ["--gpu", gpu, "--sources", "system", "--json"]
    plan = subprocess.check_output([sys.executable, "-m", "envsolve", "resolve", repo, *flags])
    subprocess.run(["bash", repo / ".envsolve" / "setup.sh"], check=True, env=os.environ | env)
    return json.loads(plan)


def python_in(repo, *arguments):
    command = ["bash", "-c", 'source .envsolve/env.sh && python "$@"', "-", *arguments]
    subprocess.run(command, cwd=repo, check=True)


def test_auto_with_installed_tools(tmp_path):
    repo = Path(shutil.copytree(ROOT / "benchmarks" / "probe", tmp_path / "my probe"))
    assert set_up(repo, "auto")["torch"]["source"] == "system"
    python_in(repo, "-c", AXPY)


def test_a_kernel_for_an_old_cupy(make_repo):
    pytest.importorskip("cupy")
    repo = make_repo({"main.py": OLD_CUPY})
    set_up(repo, "auto")
    python_in(repo, "main.py")


@pytest.mark.parametrize("fixture", PATCHED, ids=lambda path: path.name)
def test_patched_kernels_agree_with_the_cpu(tmp_path, fixture):
    """Built with the GPU hidden, as on a login node, and then run on it."""
    repo = Path(shutil.copytree(fixture, tmp_path / "my repo"))
    query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
    capability = subprocess.check_output(query, text=True)
    assert set_up(repo, capability, CUDA_VISIBLE_DEVICES="")["patches"]
    python_in(repo, "check.py")


TRAINS = """
import torch, probe_cuda
model = torch.nn.Linear(1000, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.001)
while True:
    model(probe_cuda.axpy(3.0, *torch.randn(2, 1000).cuda())).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("fault", "outcomes"),
    [
        ("", ["passed", "passed"]),
        ("a = -a;", ["passed", "failed"]),
        ("x += 1L << 40;", ["failed", "failed"]),
    ],
)
def test_a_trial_catches_a_fault_in_a_kernel(tmp_path, fault, outcomes):
    repo = Path(shutil.copytree(ROOT / "benchmarks" / "probe", tmp_path / "probe"))
    [kernel] = repo.glob("*.cu")
    kernel.write_text(re.sub(r"(__global__[^{]*\{)", rf"\1 {fault}", kernel.read_text(), count=1))
    (repo / "train.py").write_text(TRAINS)
    (repo / "test.py").write_text(AXPY)
    flags = ["--gpu", "auto", "--sources", "system", "--entry", "train.py", "--json"]
    subprocess.run([sys.executable, "-m", "envsolve", "install", "--no-try", *flags], cwd=repo)
    command = [sys.executable, "-m", "envsolve", "try", "--json"]
    trials = json.loads(subprocess.run(command, cwd=repo, stdout=subprocess.PIPE).stdout)["trials"]
    assert [(trial["outcome"], trial["device"]) for trial in trials] == [
        (outcome, "cuda") for outcome in outcomes
    ]
