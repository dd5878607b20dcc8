"""The release of torch or CUDA in which each thing changed, as their own files show it."""

import pytest
from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.hazards import nvcc_knows
from tests.patching.conftest import NEW
from tests.patching.test_patches import loader, package

HALF = "AT_DISPATCH_ALL_TYPES_AND(at::ScalarType::Half, x.scalar_type(), n, f);"


@pytest.mark.parametrize(
    ("code", "part", "last", "first", "patched"),
    [
        ("THCudaBlas_Sgemv(s, x);", "torch", "1.5.1", "1.6.0", "aten_gemv(at::kCUDA, x);"),
        ("THFloatBlas_gemv(x);", "torch", "1.5.1", "1.6.0", "aten_gemv(at::kCPU, x);"),
        ("THFloatBlas_gemm(x);", "torch", "1.6.0", "1.7.0", "aten_gemm(at::kCPU, x);"),
        ("THCudaBlas_Sgemm(s, x);", "torch", "1.7.1", "1.8.0", "aten_gemm(at::kCUDA, x);"),
        ("AT_INDEX_ERROR(x);", "torch", "1.5.1", "1.6.0", "TORCH_CHECK_INDEX(false, x);"),
        ("#include <THC/THCBlas.h>", "torch", "1.7.1", "1.8.0", "CUDAContext.h>"),
        ("#include <THC/THCTensorRandom.h>", "torch", "1.8.1", "1.9.0", "CUDAContext.h>"),
        ("#include <THC/THCApply.cuh>", "torch", "1.9.1", "1.10.0", "CUDAContext.h>"),
        ("#include <TH/THBlas.h>", "torch", "1.9.1", "1.10.0", "<ATen/ATen.h>"),
        ("#include <THC/THCAsmUtils.cuh>", "torch", "1.10.2", "1.11.0", "CUDAContext.h>"),
        ("DCHECK_LT(a, b);", "torch", "1.12.1", "1.13.0", "TORCH_DCHECK_LT(a, b);"),
        ("CHECK_NOTNULL(p);", "torch", "1.12.1", "1.13.0", "TORCH_CHECK_NOTNULL(p);"),
        ("AT_DISPATCH_ALL_TYPES_AND_HALF(x.type(), n, f);", "torch", "2.5.1", "2.6.0", HALF),
        ("cudaThreadSetLimit(a, b);", "cuda", "12.9", "13.0", "cudaDeviceSetLimit(a, b);"),
        ("cudaThreadExit();", "cuda", "12.9", "13.0", "cudaDeviceReset();"),
        ("f(cub::Inequality());", "cuda", "12.9", "13.0", "f(::cuda::std::not_equal_to<>());"),
        ("cub::DiscardOutputIterator<int> d;", "cuda", "12.9", "13.0", "discard_iterator<> d;"),
    ],
)
def test_a_removal_breaks_from_its_release(
    make_repo, breaking, apply, code, part, last, first, patched
):
    root = make_repo({"setup.py": package(), "op.cu": code})
    assert not breaking(root, **{part: last})
    apply(root, **{part: first})
    assert (root / "op.cu").read_text().endswith(patched)
    assert not breaking(root)


@pytest.mark.parametrize(
    "code", ["THCState_getCurrentBlasHandle(s);", 'torch::jit::RegisterOperators().op("a", &f);']
)
def test_what_the_oldest_torch_lacks_already(make_repo, breaking, code):
    root = make_repo({"setup.py": package(), "op.cu": code})
    assert [hazard.remedy for hazard in breaking(root, torch="1.4.0")] == ["patch"]


def test_a_jit_build_gets_torchs_own_architectures_until_2_9(make_repo, breaking):
    root = make_repo({"op.py": loader('["-arch=sm_80"]'), "op.cu": ""})
    assert not breaking(root, torch="2.8.0")
    assert breaking(root, torch="2.9.0")


@pytest.mark.parametrize(
    ("flag", "cuda", "sm", "breaks"),
    [
        ("-arch=sm_90a", "11.8", 90, True),
        ("-arch=sm_90a", "12.0", 90, False),
        ("-arch=sm_120f", "12.8", 120, True),
        ("-arch=sm_120f", "13.0", 120, False),
        ("-arch=sm_120f", "12.9", 121, False),
        ("-arch=compute_90", "13.0", 120, False),
        ("-arch=compute_90a", "13.0", 120, True),
    ],
)
def test_a_letter_after_an_architecture(make_repo, breaking, flag, cuda, sm, breaks):
    root = make_repo({"setup.py": package(repr([flag])), "op.cu": ""})
    assert bool(breaking(root, cuda=cuda, sms=(sm,))) == breaks


def test_the_architecture_whose_letter_nvcc_refuses_is_the_one_replaced(make_repo, apply, breaking):
    flags = '["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_80,code=sm_80"]'
    root = make_repo({"setup.py": package(flags), "op.cu": ""})
    apply(root, cuda="11.8")
    assert flags.replace("90a", "90") in (root / "setup.py").read_text()


def test_families_came_with_cuda_12_9():
    known = [
        nvcc_knows("12.0f", replace(NEW, cuda=v), Knowledge().hazards) for v in ("12.8", "12.9")
    ]
    assert known == [False, True]
