"""Code that was written on Linux: what a plan for Windows says, and the flags that MSVC gets."""

import pytest

from envsolve.kb import Knowledge
from envsolve.probe.restored.windows import flags
from tests.support import cli, resolved

RULES = next(entry.keywords for entry in Knowledge().linux_only if entry.id == "gcc-flags")
SCRIPT = """import os, signal, fcntl, torch
import torch.distributed as dist
dist.init_process_group("nccl")
signal.signal(signal.SIGUSR1, print)
if hasattr(os, "fork"):
    os.fork()
"""


def test_the_plan_warns_of_what_is_not_guarded_or_mended(make_repo):
    repo = make_repo({"train.py": SCRIPT, "requirements.txt": "torch==2.1.2\n"})
    warned = [w for w in resolved(repo, "--platform", "win-64")["warnings"] if "WSL" in w]
    assert [warning.split(". ")[0] for warning in warned] == [
        "train.py:3 uses torch.distributed.init_process_group",
        "train.py:4 uses signal.SIGUSR1",
    ]
    assert "WSL" not in str(resolved(repo, "--platform", "linux-64")["warnings"])


def test_triton_on_an_old_torch_is_refused_with_the_ways_out(make_repo):
    repo = make_repo({"train.py": "import torch, triton\n", "requirements.txt": "torch==2.1.2\n"})
    said = cli("resolve", repo, "--gpu", "RTX 3090", "--platform", "win-64").stderr
    assert "pass --torch 2.6.0" in said and "WSL 2" in said
    plan = resolved(repo, "--platform", "win-64", "--torch", "2.6.0")
    assert "triton-windows" in str(plan["recipe"]["packages"])


@pytest.mark.parametrize(
    ("given", "fitted"),
    [
        ("-Wall -Wno-cpp -Wl,-rpath,/x -O3 -std=gnu++17", "/O2 /std:c++17"),
        ("-lm -lcublas -L/opt/lib", "cublas.lib /LIBPATH:/opt/lib"),
        ("-LIBPATH:C:/lib -link", "-LIBPATH:C:/lib -link"),
        ("-W3 -WX -Wv:18 -LD /wd4624 -DN=3 -fPIC", "-W3 -WX -Wv:18 -LD /wd4624 -DN=3 -fPIC"),
    ],
)
def test_gccs_flags(given, fitted):
    assert flags.for_msvc(given.split(), RULES) == fitted.split()


def test_nvcc_keeps_its_own_flags():
    given = ["-O3", "-lineinfo", "-Xcompiler", "-Wextra", "--compiler-options='-Wall -O3 -fPIC'"]
    assert flags.for_nvcc(given, RULES) == ["-O3", "-lineinfo", "--compiler-options", "/O2,-fPIC"]
    assert flags.for_nvcc(["-Xcompiler", "/I a b"], RULES) == ["-Xcompiler", "/I a b"]


def test_a_process_group_is_kept_from_the_torch_whose_gloo_is_broken(make_repo):
    repo = make_repo({"train.py": SCRIPT, "requirements.txt": "torch==2.8.0\n"})
    torch = resolved(repo, "--platform", "win-64")["torch"]
    assert torch["version"] in ("2.7.1", "2.13.0") and torch["source"] == "pytorch"
