#ifndef DEVICE_ROUNDING_HELPERS
#define DEVICE_ROUNDING_HELPERS
// Visual Studio 16.9 sends the overloads in <cmath> to host intrinsics. The C functions are sound.
#include <math.h>
#include <cuda_runtime.h>
#define DEVICE_ROUNDING(NAME) inline __host__ __device__ float device_##NAME(float x) { return NAME##f(x); } template <typename T> __host__ __device__ double device_##NAME(T x) { return ::NAME(static_cast<double>(x)); }
DEVICE_ROUNDING(ceil)
DEVICE_ROUNDING(floor)
DEVICE_ROUNDING(round)
DEVICE_ROUNDING(trunc)
inline __host__ __device__ float device_copysign(float x, float y) { return copysignf(x, y); }
template <typename T, typename U>
__host__ __device__ double device_copysign(T x, U y) { return (::copysign)(static_cast<double>(x), static_cast<double>(y)); }
#endif
