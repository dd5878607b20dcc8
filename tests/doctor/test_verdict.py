import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envsolve
from envsolve.kb import Knowledge
from envsolve.repair.doctor.verdict import judge
from tests.doctor.machines import commands, compiler, machine, toolkit

FACTS = Knowledge().checked()
ARCHS = "TORCH_CUDA_ARCH_LIST"
JIT = "from torch.utils.cpp_extension import load\nload(name='op', sources=['op.cu'])\n"


def findings(project=None, **described):
    return judge(machine(**described), project, FACTS).findings


def test_a_sound_machine_has_no_finding():
    assert judge(machine(), None, FACTS).ok


@pytest.mark.parametrize(
    ("described", "cause", "fix"),
    [
        ({"torch": ""}, "torch-missing", "pip install torch=="),
        ({"torch": "2.1.2"}, "cpu-only-torch", "pip install torch==2.1.2"),
        ({"nvcc": ""}, "cuda-home-missing", "cuda-nvcc=12.1"),
        ({"nvcc": "13.0"}, "cuda-torch-mismatch", "cuda-nvcc=12.1"),
        ({"nvcc": "9.1"}, "cuda-torch-mismatch", "cuda-nvcc=12.1"),
        ({"runtime_headers": False}, "cuda-headers-missing", "cuda-nvcc=12.1"),
        ({"cxx": ""}, "compiler-missing", "gxx_linux-64=11"),
        ({"cxx": "13.2.0"}, "gcc-too-new", "gxx_linux-64=11"),
        ({"cxx": "4.8.5"}, "gcc-too-old", "gxx_linux-64=11"),
        ({"cxx": "12.2.0"}, "nvcc-too-old", "gxx_linux-64=11"),
        ({"nvcc_compiler": compiler("13.2.0")}, "gcc-too-new", "export CC=/usr/bin/gcc-11"),
        ({"cxx": "19.40.33807"}, "msvc-too-new", "-vcvars_ver=14.39"),
        ({"sm": 120}, "no-kernel-image", "for CUDA 12.8"),
        ({"driver": "470.82"}, "driver-too-old", "torch==2.1.2+cu118"),
        ({"packages": {"numpy": "2.0.1"}}, "numpy-abi", "'numpy<2'"),
        ({"packages": {"setuptools": "70.0.0"}}, "setuptools-too-new", "'setuptools<70'"),
        ({"packages": {"pytorch": "2.1.2", "mkl": "2024.2"}}, "mkl-too-new", "conda install"),
        ({"variables": {ARCHS: "12.0"}}, "arch-unknown-to-torch", f"{ARCHS}=8.6"),
        ({"variables": {ARCHS: "8.0,8.6"}}, "arch-unknown-to-torch", f"{ARCHS}=8.6"),
        ({"variables": {ARCHS: "8.0; 8.6"}}, "arch-unknown-to-torch", f"{ARCHS}=8.6"),
        ({"variables": {ARCHS: "native"}}, "arch-unknown-to-torch", f"{ARCHS}=8.6"),
        (
            {"torch": "2.4.1+11.8", "nvcc": "11.8", "sm": 90, "variables": {ARCHS: "9.0a"}},
            "arch-too-new-for-nvcc",
            f"{ARCHS}=9.0",
        ),
        (
            {"torch": "2.9.1+13.0", "nvcc": "13.0", "sm": 103, "variables": {ARCHS: "10.0a"}},
            "no-kernel-image",
            f"{ARCHS}=10.3",
        ),
        ({"torch": "2.14.1+13.0", "nvcc": "13.0", "cxx": "19.29.30133"}, "msvc-too-old", "14.44"),
        ({"variables": {ARCHS: "3.7 8.6"}}, "arch-dropped-by-nvcc", f"{ARCHS}=8.6"),
        ({"variables": {ARCHS: "7.5"}}, "no-kernel-image", f"{ARCHS}=8.6"),
        (
            {"torch": "2.1.2+11.8", "nvcc": "11.7", "sm": 89, "variables": {ARCHS: "8.9"}},
            "arch-too-new-for-nvcc",
            f"{ARCHS}=8.6",
        ),
        (
            {"cxx": "19.39.33519", "variables": {"VSCMD_ARG_TGT_ARCH": "x64"}},
            "distutils-use-sdk",
            "$env:DISTUTILS_USE_SDK",
        ),
    ],
)
def test_each_fault_is_named_and_repaired(described, cause, fix):
    first = findings(**described)[0]
    assert first.cause == cause
    assert fix in first.fix


@pytest.mark.parametrize("archs", ["Ampere", "7.5+PTX", "8.0;9.0"])
def test_arch_lists_that_work_pass(archs):
    assert findings(variables={ARCHS: archs}) == ()


def test_native_passes_from_torch_2_9():
    assert findings(torch="2.9.1+12.8", nvcc="12.8", variables={ARCHS: "native"}) == ()


def test_what_is_installed_comes_before_a_download():
    [found, *_] = findings(nvcc="13.0", cxx="14.2.0", others=[toolkit("12.2"), compiler("11.4.0")])
    assert commands(found)[:3] == [
        "export CUDA_HOME=/opt/cuda-12.2",
        "export CC=/usr/bin/gcc-11",
        "export CXX=/usr/bin/g++-11",
    ]


def test_tools_go_beside_an_environment_that_is_not_conda_s():
    live = commands(findings(nvcc="", conda=False)[0])
    assert live[0].startswith('conda create -p "$HOME/cuda-tools" -c conda-forge')
    assert 'export CUDA_HOME="$HOME/cuda-tools"' in live


def test_with_no_gpu_the_rest_is_checked():
    verdict = judge(machine(sm=0, cxx="12.2.0"), None, FACTS)
    assert "no GPU" in verdict.notes[0]
    assert [finding.cause for finding in verdict.findings] == ["nvcc-too-old"]
    assert judge(machine(sm=0), None, FACTS).ok


def test_a_release_beyond_the_knowledge_base_is_not_called_wrong():
    verdict = judge(machine(torch="9.0.0+19.0", nvcc="19.0"), None, FACTS)
    assert verdict.ok
    assert sum("not in the knowledge base" in note for note in verdict.notes) == 2


def test_what_matters_follows_from_the_repo(make_repo):
    jit = envsolve.scan(make_repo({"op.py": JIT, "op.cu": ""}, name="jit"))
    plain = envsolve.scan(make_repo({"train.py": "import torch\n"}, name="plain"))
    assert [f.cause for f in findings(jit, ninja=False, sm=0)] == [
        "ninja-missing",
        "no-gpu-at-build",
    ]
    assert findings(plain, ninja=False, sm=0, nvcc="", cxx="") == ()


@settings(max_examples=12)
@given(
    torch=st.sampled_from(["1.12.1+11.3", "1.13.1+11.7", "2.1.2+12.1", "2.7.1+12.8", "2.4.1"]),
    nvcc=st.sampled_from(["", "9.1", "10.1", "11.5", "11.8", "12.1", "12.8", "13.0"]),
    cxx=st.sampled_from(["", "4.8.5", "9.4.0", "12.2.0", "14.2.0", "19.29.30133", "19.44.35207"]),
    sm=st.sampled_from([0, 61, 86, 90, 120]),
)
def test_any_machine_gets_a_solved_fix_or_none_is_needed(torch, nvcc, cxx, sm):
    for finding in findings(torch=torch, nvcc=nvcc, cxx=cxx, sm=sm):
        assert "# Solved for" in finding.fix or ARCHS in finding.fix
