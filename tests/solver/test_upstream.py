"""Plans that passed every gate, and that upstream's own reports show cannot work."""

import pytest
from msgspec.structs import replace

from envsolve import NoSolution
from envsolve.model.project import Reach, Use
from envsolve.model.project.readings import Reading
from tests.solver.support import HERE, machine, project, solve


@pytest.mark.parametrize("torch", ["1.5.1", "1.7.1", "1.9.1"])
@pytest.mark.parametrize("sm", [61, 70, 75])
def test_no_plan_names_the_nvcc_10_2_that_was_never_published(torch, sm):
    plan = solve(project(torch=f"=={torch}"), machine(sm), torch=f"=={torch}", cuda="<11.3")
    assert (plan.torch.version, plan.toolkit.version) == (torch, plan.torch.cuda)
    assert "cudatoolkit-dev=10.2" not in plan.recipe.conda


@pytest.mark.parametrize("torch", ["1.6.0", "1.7.1"])
def test_on_windows_nvcc_needs_the_headers_of_torch_1_8_1(torch):
    windows = machine(75, platform="win-64")
    with pytest.raises(NoSolution):
        solve(project(), windows, torch=torch)
    assert solve(project(extension=None), windows, torch=torch).torch.version == torch


@pytest.mark.parametrize(("torch", "vision"), [("2.9.1", "0.24.1"), ("2.10.0", "0.25.0+cu128")])
def test_torchvision_for_arm_has_a_label_only_from_0_25(torch, vision):
    arm = machine(90, platform="linux-aarch64")
    plan = solve(project(needs=["torchvision"]), arm, torch=torch, cuda="12.8")
    assert plan.recipe.torch == (f"torch=={torch}+cu128", f"torchvision=={vision}")


def test_torchaudio_is_not_asked_of_the_index_that_lacks_it():
    plan = solve(project(needs=["torchaudio"]), machine(120, platform="win-64"))
    assert plan.recipe.torch_index.endswith("/cu130")


def using(name, torch, certainty="always"):
    return replace(project(torch=torch), reach=Reach(uses=(Use(name, HERE, certainty),)))


@pytest.mark.parametrize(
    ("name", "stated", "torch", "error"),
    [
        ("torch.jit.script", "1.10.2", "2.1.2", "nvrtc"),
        ("torch.prod", "1.12.1", "2.1.2", "nvrtc"),
        ("torch.fft.rfft2", "1.13.1", "2.1.2", "CUFFT"),
    ],
)
def test_on_ada_torch_moves_for_code_that_would_fail_as_it_runs(name, stated, torch, error):
    plan = solve(using(name, f"=={stated}"), machine(89))
    assert plan.torch.version == torch
    assert error in plan.deviations[0].why and f"{HERE} uses {name}" in plan.deviations[0].why
    assert solve(using(name, f"=={stated}"), machine(86)).torch.version == stated
    for kept in (
        solve(using(name, f"=={stated}"), machine(89), strict=True),
        solve(using(name, f"=={stated}", "guarded"), machine(89)),
        solve(using("torch.product", f"=={stated}"), machine(89)),
    ):
        assert kept.torch.version == stated
        assert any(error in warning for warning in kept.warnings)


def test_on_ada_the_same_torch_is_taken_with_the_cuda_whose_cufft_works():
    plan = solve(project(torch="==2.0.1"), machine(89))
    assert plan.torch.cuda == "11.8" and "CUFFT" not in " ".join(plan.warnings)


@pytest.mark.parametrize(
    ("torch", "cuda", "specs"),
    [
        ("2.1.2", "12.1", ["cuda-profiler-api"]),
        ("2.1.2", "11.8", ["cuda-profiler-api=11.8"]),
        ("1.12.1", "11.3", ["cuda-nvprof=11.3"]),
        ("1.9.1", "11.1", []),
    ],
)
def test_the_profilers_header_comes_from_where_each_toolkit_has_it(torch, cuda, specs):
    repo = project()
    repo = replace(repo, builds=replace(repo.builds, conda_packages=("cuda-profiler-api", "glm")))
    conda = solve(repo, machine(86), torch=torch, cuda=cuda).recipe.conda
    assert [spec for spec in conda if "prof" in spec] == specs
    assert "glm" in conda


def test_a_jetson_gets_its_driver_with_jetpack():
    with pytest.raises(NoSolution) as refusal:
        solve(project(), machine(87, platform="linux-aarch64", driver="540"))
    assert refusal.value.ways_out[0].startswith("install a JetPack with driver 580")


def test_cmake_4_is_told_to_take_the_old_project_of_a_dependency():
    repo = project(extension=None, needs=("faces",))
    read = Reading(name="faces", version="1.0", compiles="c++", isolated=True, conda=("cmake",))
    assert "CMAKE_POLICY_VERSION_MINIMUM" not in solve(repo, machine(86)).env
    assert solve(repo, machine(86), readings=(read,)).env["CMAKE_POLICY_VERSION_MINIMUM"] == "3.5"
