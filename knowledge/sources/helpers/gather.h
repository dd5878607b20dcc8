#ifndef SPARSE_GATHER_HELPER
#define SPARSE_GATHER_HELPER
// cuSPARSE's old gather, done by the new one. The old was not told the length of `dense`.
#include <cusparse.h>
#include <limits.h>
template <typename T>
cusparseStatus_t sparse_gather(cusparseHandle_t handle, int count, const T* dense, T* values, const int* indices, cusparseIndexBase_t base) {
  const cudaDataType type = sizeof(T) == sizeof(float) ? CUDA_R_32F : CUDA_R_64F;
  cusparseDnVecDescr_t from = nullptr;
  cusparseSpVecDescr_t to = nullptr;
  cusparseStatus_t status = cusparseCreateDnVec(&from, INT_MAX - base, const_cast<T*>(dense), type);
  if (!status) status = cusparseCreateSpVec(&to, INT_MAX - base, count, const_cast<int*>(indices), values, CUSPARSE_INDEX_32I, base, type);
  if (!status) status = cusparseGather(handle, from, to);
  if (to) cusparseDestroySpVec(to);
  if (from) cusparseDestroyDnVec(from);
  return status;
}
#endif
