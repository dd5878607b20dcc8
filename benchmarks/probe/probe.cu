// The smallest extension that uses what real ones do: pybind11, dispatch, and torch's CUDA context,
// whose header includes those of cuBLAS, cuSPARSE and cuSOLVER.
#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>

template <typename T>
__global__ void axpy_kernel(T a, const T *x, T *y, int64_t n) {
  int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

torch::Tensor axpy(double a, torch::Tensor x, torch::Tensor y) {
  auto input = x.contiguous(), result = y.contiguous().clone();
  int64_t n = input.numel();
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "axpy", [&] {
    axpy_kernel<scalar_t><<<(n + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        a, input.data_ptr<scalar_t>(), result.data_ptr<scalar_t>(), n);
  });
  return result;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("axpy", &axpy); }
