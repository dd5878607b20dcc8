import pytest

SETUP = 'setup(ext_modules=[CUDAExtension("op", ["op.cu"])])'
ADD = "__device__ double atomicAdd(double* a, double v) { return v; }"


@pytest.fixture
def rules_in(read):
    def run(code, **more):
        files = {"setup.py": SETUP, "op.cu": code} | {f"{n}.h": text for n, text in more.items()}
        return [hazard.rule for hazard in read(files).hazards]

    return run


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ('AT_DISPATCH_FLOATING_TYPES(\n  x[0].type(), "f", f);', "dispatch-on-type"),
        ('AT_DISPATCH_ALL_TYPES_AND(at::kHalf, p->type(), "f", f);', "dispatch-on-type"),
        ('auto t = x.type(); AT_DISPATCH_ALL_TYPES(t, "f", f);', "dispatch-on-type-variable"),
        (
            "#define MY_DISPATCH(T) \\\n AT_DISPATCH_ALL_TYPES(T)\nMY_DISPATCH(x.type(), f);",
            "dispatch-through-macro",
        ),
        ("#if 0\n#else\nAT_CHECK(x);\n#endif", "at-check"),
        ("#ifdef WITH_CUDA\nAT_CHECK(x);\n#endif", "at-check"),
        ("char c = '\"'; AT_CHECK(x);", "at-check"),
        (f"#if __CUDA_ARCH__ < 600\n{ADD}\n#endif", "own-atomic-add"),
        ("void f(THCudaTensor* t);", "thc-remains"),
        ("#include <THC/THCAtomics.cuh>\nat::cuda::getCurrentCUDAStream();", "thc-brought-stream"),
        ("#include <THC/THCDeviceUtils.cuh>\nAT_CUDA_CHECK(e);", "thc-brought-context"),
        ("#include <numpy/arrayobject.h>\nPyObject* a; PyArray_DATA(a);", "numpy-array-argument"),
        ("cudaDeviceProp p; f(p.clockRate);", "device-property"),
        ("cudaDeviceProp p; p.clockRate = 0;", "cuda-13-remains"),
        ("#include <ATen/cuda/CUDAContext.h>\nat::Tensor x;", "tensor-only-declared"),
        ("#include <ATen/Dispatch.h>\nusing namespace at;\nTensor x;", "tensor-only-declared"),
        ("at::_log_softmax_backward_data(grad, y, 1, self);", "softmax-backward"),
        ("auto y = at::empty(z.type(), {0});", "factory-of-type"),
        ("auto y = z.type().tensor();", "type-empty-tensor"),
        ("auto order = x.argsort(-1);", "argsort-of-int"),
        ("cusparseDgthr(h, n, y, x, i, base);", "cusparse-gather"),
        ("cusparseScsrsv2_solve(h);", "cusparse-legacy"),
        ("#include <torch/extension.h>\nstd::ifstream file(a);", "torch-brought-fstream"),
        ("#include <torch/extension.h>\nstd::regex_match(a, b);", "torch-brought-regex"),
        ('#include <ATen/ATen.h>\nprintf("%" PRId64, n);', "torch-brought-cinttypes"),
        ("x = saturate((x + 1) / 2);", "device-saturate"),
        ("if (float_as_int(x)) { f(); }", "device-intrinsic"),
        ("x = int2float(f(g(h(a, b))));", "device-to-float"),
        ("texture<float, 2> image;", "texture-reference"),
        ("#include <vector>\nstd::uint32_t n; uint64_t m;", "cstdint"),
        ("long* p = x.data_ptr<long>();", "tensor-of-long"),
        ("long* p = x.data_ptr<int64_t>();", "tensor-of-long"),
        ("run((long *)x.data_ptr());", "tensor-of-long"),
        ("__device__ float f(float x) { return ceil(x); }", "msvc-16-9-math"),
        ("#include <torch/extension.h>\nCHECK_EQ(a, b);", "glog-check"),
    ],
)
def test_found(rules_in, code, rule):
    assert rules_in(code) == [rule]


@pytest.mark.parametrize(
    "code",
    [
        'AT_DISPATCH_FLOATING_TYPES(x.type().scalarType(), "f", f);',
        'AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "f", [&] { g(x.type(), 1); });',
        "#define MY_DISPATCH(T) switch (T.scalarType())\nMY_DISPATCH(x.type(), f);",
        "#include <THC/THCAtomics.cuh>\n#include <THC/THCDeviceUtils.cuh>\nx.data<float>();",
        '// AT_CHECK(x)\n/* THCudaCheck(x) */ puts("AT_CHECK"); MY_AT_CHECK(x);',
        "#if 0\n#if 1\nAT_CHECK(x);\n#endif\n#endif",
        "#if TORCH_VERSION_MINOR > 10\n#else\n#include <THC/THC.h>\n#endif",
        "__device__ float saturate(float x) { return x; }\ny = saturate(x);",
        "cv::saturate(x); a.saturate(x); __float_as_int(x);",
        "#ifdef USE_ROCM\n__shfl_down(x, 1);\n#endif",
        "#ifndef AT_CHECK\n#define AT_CHECK TORCH_CHECK\n#endif\nAT_CHECK(x);",
        "template <class T> T THCCeilDiv(T a, T b) { return a / b; }\nint n = THCCeilDiv(4, 2);",
        f"#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 600\n#else\n{ADD}\n#endif",
        "#include <torch/extension.h>\nuint32_t n = FLT_MAX;",
        "#include <glog/logging.h>\nCHECK_EQ(a, b);",
        "#include <THC/THCAtomics.cuh>\n#include <ATen/cuda/CUDAContext.h>\nAT_CUDA_CHECK(e);",
        "#include <ATen/cuda/Exceptions.h>\nAT_CUDA_CHECK(e);",
        "#include <numpy/arrayobject.h>\nPyObject* a; PyArray_DATA((PyArrayObject*) a);",
        "#include <ATen/cuda/CUDAContext.h>\n#include <ATen/TensorUtils.h>\nat::Tensor x;",
        "_softmax_backward_data(g, y, 1, dtype); _softmax_backward_data(g, y, 1, x.scalar_type());",
        "long n = 0;",
        "#include <fstream>\nstd::ofstream file(a);",
        "__device__ float f(float x) { return ceilf(x) + g.floor(); }",
    ],
)
def test_not_found(rules_in, code):
    assert rules_in(code) == []


def test_a_header_is_read_with_what_was_included_before_it(rules_in):
    header = '#include "types.h"\nuint32_t n;'
    assert rules_in('#include "types.h"', types=header) == ["cstdint"]
    assert rules_in('#include <cstdint>\n#include "types.h"', types=header) == []


def test_a_header_that_nothing_includes_is_not_read(rules_in):
    assert rules_in("", unused="AT_CHECK(x);") == []
