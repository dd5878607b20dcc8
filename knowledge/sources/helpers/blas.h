#ifndef ATEN_BLAS_HELPERS
#define ATEN_BLAS_HELPERS
// The column-major BLAS calls of TH and THC, done by ATen.
#include <ATen/ATen.h>
template <typename T>
at::Tensor aten_matrix(at::DeviceType device, char op, const T* data, int64_t rows, int64_t columns, int64_t ld) {
  const bool plain = op == 'n' || op == 'N';
  return at::from_blob(const_cast<T*>(data), {rows, columns}, {plain ? 1 : ld, plain ? ld : 1},
                       at::dtype<T>().device(device));
}
template <typename T>
void aten_gemm(at::DeviceType device, char op_a, char op_b, int64_t m, int64_t n, int64_t k, double alpha,
               const T* a, int64_t lda, const T* b, int64_t ldb, double beta, T* c, int64_t ldc) {
  at::Tensor out = aten_matrix(device, 'n', c, m, n, ldc);
  if (beta == 0) out.zero_();
  out.addmm_(aten_matrix(device, op_a, a, m, k, lda), aten_matrix(device, op_b, b, k, n, ldb), beta, alpha);
}
template <typename T>
void aten_gemv(at::DeviceType device, char op, int64_t m, int64_t n, double alpha, const T* a, int64_t lda,
               const T* x, int64_t incx, double beta, T* y, int64_t incy) {
  const bool plain = op == 'n' || op == 'N';
  aten_gemm(device, 'n', plain ? 't' : 'n', 1, plain ? m : n, plain ? n : m, alpha, x, incx, a, lda, beta, y, incy);
}
template <typename T>
void aten_gemmBatched(at::DeviceType device, char op_a, char op_b, int64_t m, int64_t n, int64_t k, double alpha,
                      const T* const* a, int64_t lda, const T* const* b, int64_t ldb, double beta, T* const* c,
                      int64_t ldc, int64_t count) {
  const void* tables[] = {a, b, c};
  at::Tensor host[3];
  for (int t = 0; t < 3; t++)
    host[t] = at::from_blob(const_cast<void*>(tables[t]), {count}, at::dtype(at::kLong).device(device)).cpu();
  for (int64_t i = 0; i < count; i++)
    aten_gemm<T>(device, op_a, op_b, m, n, k, alpha, static_cast<T**>(host[0].data_ptr())[i], lda,
                 static_cast<T**>(host[1].data_ptr())[i], ldb, beta, static_cast<T**>(host[2].data_ptr())[i], ldc);
}
#endif
