"""What a plan for Windows holds besides its scripts."""

from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from envsolve.model.plan import Torch
from envsolve.output import listings

PROBE = Path(__file__).parents[2] / "benchmarks/probe"


@pytest.mark.parametrize(
    ("torch", "cuda", "nvcc_flags", "cl_flags"),
    [
        ("2.8.0", "12.8", None, None),
        ("2.9.1", "13.0", "-DUSE_CUDA", None),
        ("2.14.1", "13.2", "-DUSE_CUDA", "/Zc:preprocessor"),
    ],
)
def test_flags_that_newer_headers_need(plan_for, torch, cuda, nvcc_flags, cl_flags):
    env = plan_for(PROBE, torch=f"=={torch}", cuda=f"=={cuda}.*").env
    assert (env.get("NVCC_APPEND_FLAGS"), env.get("CL")) == (nvcc_flags, cl_flags)


def test_the_conda_file_hides_an_installed_toolkit(plan_for):
    variables = yaml.safe_load(listings.environment_yml(plan_for(PROBE)))["variables"]
    assert variables["CUDA_HOME"] == variables["CUDA_PATH"] == ""


def test_an_unlabelled_torch_cannot_be_taken_from_pypi(plan_for):
    plan = plan_for(PROBE, torch="==1.12.1")
    assert "torch==1.12.1+cu113" in listings.pip_lines(plan)
    index = "https://download.pytorch.org/whl/cu102"
    recipe = replace(plan.recipe, torch=("torch==1.7.1",), torch_index=index)
    old = replace(plan, python="3.7", torch=Torch("1.7.1", "10.2", "pytorch"), recipe=recipe)
    wheel = f"{index}/torch-1.7.1-cp37-cp37m-win_amd64.whl"
    assert any(line.endswith(wheel) for line in listings.pip_lines(old))


def test_conda_forge_has_torch_where_pytorchs_index_is_not_to_be_had(plan_for):
    assert plan_for(PROBE, torch="==2.6.0").torch.source == "pytorch"
    plan = plan_for(PROBE, torch="==2.6.0", sources=frozenset(("pypi", "conda-forge")))
    assert "pytorch=2.6.0=cuda126*" in plan.recipe.conda
    assert (plan.toolkit.version, plan.toolkit.source) == ("12.6", "conda-forge")
