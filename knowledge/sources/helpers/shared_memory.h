#ifndef SHARED_MEMORY_HELPERS
#define SHARED_MEMORY_HELPERS
// A kernel's dynamic shared memory, as an array of any type.
template <typename T>
struct DynamicSharedMemory {
  __device__ T* getPointer() {
    extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];
    return reinterpret_cast<T*>(dynamic_shared_bytes);
  }
};
#endif
