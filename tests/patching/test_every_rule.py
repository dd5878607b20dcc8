"""Whatever faults a repo has, one round of patches leaves none for a second to make."""

import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envsolve.kb import Knowledge
from tests.patching.test_patches import package

HEADERS = [
    f"#include <{name}>"
    for name in (
        *("THC/THC.h", "THC/THCBlas.h", "THC/THCTensorSort.cuh", "THC/THCApply.cuh", "TH/TH.h"),
        *("TH/THBlas.h", "THC/THCAtomics.cuh", "ATen/CUDAGeneratorImpl.h", "vector"),
        *("numpy/arrayobject.h", "THCUNN/SharedMem.cuh", "ATen/SparseTensorUtils.h"),
    )
]
NATIVE = r"""
AT_CHECK(x); AT_INDEX_ERROR(x); CHECK_EQ(a, b); x.is_variable();
AT_DISPATCH_ALL_TYPES(x.type(), n, f); AT_DISPATCH_ALL_TYPES_AND_HALF(x.type(), n, f);
auto t = x.type(); AT_DISPATCH_ALL_TYPES(t, n, f);
#define MY_DISPATCH(T) AT_DISPATCH_ALL_TYPES(T)@MY_DISPATCH(x.type(), f);
extern THCState *state;
void f(THCState* s) { THCState *own = init(); g(at::globalContext().getTHCState()); }
THCState_getCurrentStream(s); THCState_getCurrentBlasHandle(s);
THCState_getCurrentDeviceProperties(s); at::globalContext().getCurrentCUDAStream();
THCudaCheck(e); THCudaCheckWarn(e); THCublasCheck(e); THCCeilDiv(a, b); THCRoundUp(a, b);
THCudaFree(s, THCudaMalloc(s, n)); THCThrustAllocator memory(s);
THCudaBlas_Sgemv(s, x); THCudaBlas_Sgemm(s, x); THFloatBlas_gemv(x); THFloatBlas_gemm(x);
#define ARGCHECK THArgCheck@THArgCheck(x, 1, m); THAssert(x); THError(m);
THCNumerics<T>::exp(ScalarConvert<int, T>::to(1)); at::numeric_limits<T>::max();
#include <c10/macros/Macros.h>@at::Tensor x;
at::cuda::getCurrentCUDAStream(); AT_CUDA_CHECK(e); CUDACachingAllocator::get();
SharedMem<float> shared; f(&at::cudnn_convolution_backward);
at::_softmax_backward_data(grad, output, dim, self);
x.argsort(0); p->argsort( -1 ); cusparseSgthr(h, n, y, x, i, base);
at::zeros(x.type(), {2}); x.type().tensor(); x.type().tensor(y.sizes());
WARP_SHFL(b, 0); PyObject* a = f(PyArray_DOUBLE, NPY_IN_ARRAY); PyArray_DIM(a, 0);
torch::jit::RegisterOperators().op(n, f);
__device__ double atomicAdd(double* a, double v) { return round(__shfl_down(v, 1)); }
f(saturate(a), umul24(a, b), float2int(a), uint2float(g(a, b)));
cudaThreadSynchronize(); cudaThreadSetLimit(a, b); cudaThreadExit();
f(cub::Inequality(), cub::Equality(), cub::Sum(), cub::Max(), cub::Min(), cub::LaneId());
cub::DiscardOutputIterator<int> a; cub::CountingInputIterator<int> b; cub::CTA_SYNC();
cub::ConstantInputIterator<int> c; cub::TransformInputIterator<int, F, int*> d;
thrust::identity<int>(); struct F : thrust::unary_function<int, int> {};
cudaDeviceProp p[2]; f(p[0].clockRate, all()->computeMode);
std::ifstream file(a); std::regex r(b); f(PRId64);
uint32_t n = FLT_MAX; long* p = x.data_ptr<long>();
thrust::sort(thrust::device, a); thrust::unique(a); thrust::remove(a); thrust::sequence(a);
thrust::count(a); thrust::min_element(a); thrust::gather(a); thrust::host_vector<int> v;
""".strip().splitlines()
CYTHON = [
    "# distutils: sources = ../gone.c",
    "cdef np.int_t a",
    "cdef np.ulong_t b",
    "print 'a'",
    "isinstance(a, (int, long))",
]
PYTHON = [
    "isinstance(n.slice.value, ast.Tuple); n.slice.value.value",
    "from torch.tensor import Tensor",
    "x.cuda(0, async=True)",
    "p.t(); correct[:k].view(-1)",
    "__builtins__.__NUMPY_SETUP__ = False",
]
FLAGS = [
    *("-arch=sm_35", "-std=c++11", "-Xptxas -v", "-gencode=arch=compute_35,code=compute_35"),
    *("-Xcompiler=-march=native", "-I/usr/local/cuda/include", "-ccbin=g++-6", "-arch=native"),
]
SCRIPT = [
    "import os; os.environ['TORCH_CUDA_ARCH_LIST'] = '3.5'",
    "import os; os.environ['CC'] = 'gcc-5'",
    "import torch; assert torch.cuda.is_available()",
]
TOOLCHAINS = [
    {"torch": "2.14.0"},
    {"torch": "2.8.0", "cuda": "12.8", "sms": (86, 120), "arch_list": ("8.6", "12.0")},
    {"torch": "1.10.2", "cuda": "11.4", "cxx_min": 14},
    {"platform": "win-64", "msvc": "19.28"},
]


def write(root, headers, native, cython=(), python=(), flags=(), script=(), newline="\n"):
    setup = package(repr(list(flags)), before="\n".join(script))
    files = {
        "setup.py": setup.replace("[op]", "[op, CUDAExtension('fast', ['fast.pyx'])]"),
        "op.cu": "\n".join([*headers, *native]).replace("@", "\n"),
        "fast.pyx": "\n".join(cython),
        "train.py": "\n".join(python),
    }
    for name, text in files.items():
        (root / name).write_bytes(f"{text}\n".replace("\n", newline).encode())


def test_the_samples_meet_every_rule_that_has_a_patch(tmp_path, breaking):
    met = set()
    for headers in (
        HEADERS,
        ["#include <THC/THCAtomics.cuh>"],
        ["#include <THC/THCApply.cuh>"],
        [],
    ):
        native = [line for line in NATIVE if headers or "#include" not in line]
        write(tmp_path, headers, native, CYTHON, PYTHON)
        met |= {hazard.rule for changes in TOOLCHAINS for hazard in breaking(tmp_path, **changes)}
    rules = Knowledge().hazards.values()
    assert {r.id for r in rules if r.replacement is not None or r.includes or r.first_line} <= met


def some(lines):
    return st.lists(st.sampled_from(lines), unique=True)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.tuples(*map(some, (HEADERS, NATIVE, CYTHON, PYTHON, FLAGS, SCRIPT))),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(TOOLCHAINS),
)
def test_a_patched_repo_has_no_hazard(breaking, patches, lines, newline, changes):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write(root, *lines, newline)
        for patch in patches(root, **changes):
            (root / patch.path).write_bytes(patch.result)
        assert [(h.rule, h.symbol) for h in breaking(root, **changes)] == []
