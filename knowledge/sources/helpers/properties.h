#ifndef DEVICE_PROPERTY_HELPERS
#define DEVICE_PROPERTY_HELPERS
// CUDA 13 gives these properties only as attributes. A device is told by its UUID.
#include <cuda_runtime.h>
#include <string.h>
inline int device_attribute(const cudaDeviceProp& wanted, cudaDeviceAttr attribute) {
  int count = 0, value = 0;
  cudaGetDeviceCount(&count);
  for (int device = 0; device < count; device++) {
    cudaDeviceProp found;
    if (cudaGetDeviceProperties(&found, device) == cudaSuccess && !memcmp(&found.uuid, &wanted.uuid, sizeof(found.uuid)))
      cudaDeviceGetAttribute(&value, attribute, device);
  }
  return value;
}
inline int device_attribute(const cudaDeviceProp* wanted, cudaDeviceAttr attribute) { return device_attribute(*wanted, attribute); }
#define DEVICE_PROPERTY(NAME, ATTRIBUTE) template <typename P> int device_##NAME(const P& p) { return device_attribute(p, ATTRIBUTE); }
DEVICE_PROPERTY(clockRate, cudaDevAttrClockRate)
DEVICE_PROPERTY(memoryClockRate, cudaDevAttrMemoryClockRate)
DEVICE_PROPERTY(computeMode, cudaDevAttrComputeMode)
DEVICE_PROPERTY(deviceOverlap, cudaDevAttrGpuOverlap)
DEVICE_PROPERTY(kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout)
#endif
