#ifndef ATEN_NUMERICS_HELPERS
#define ATEN_NUMERICS_HELPERS
// Arithmetic by name, as torch's old CUDA library had it. Half precision is computed in float.
#include <ATen/cuda/NumericLimits.cuh>
#include <c10/util/Half.h>
#include <cuda_runtime.h>
#include <math.h>
#include <type_traits>
#define NUMERICS_FUNCTION static inline __host__ __device__
#define NUMERICS_TEST(NAME, OP) NUMERICS_FUNCTION bool NAME(T a, T b) { return a OP b; }
#define NUMERICS_SUM(NAME, OP) NUMERICS_FUNCTION T NAME(T a, T b) { return a OP b; }
#define NUMERICS_MATH(NAME) NUMERICS_FUNCTION T NAME(T a) { return sizeof(T) > 4 ? T(::NAME(double(a))) : T(::NAME##f(float(a))); }
template <typename T>
struct ScalarNumerics {
  NUMERICS_FUNCTION T min() { return at::numeric_limits<T>::lowest(); }
  NUMERICS_FUNCTION T max() { return at::numeric_limits<T>::max(); }
  NUMERICS_FUNCTION T lower_bound() { return at::numeric_limits<T>::lower_bound(); }
  NUMERICS_FUNCTION T upper_bound() { return at::numeric_limits<T>::upper_bound(); }
  NUMERICS_TEST(lt, <) NUMERICS_TEST(le, <=) NUMERICS_TEST(gt, >) NUMERICS_TEST(ge, >=)
  NUMERICS_TEST(eq, ==) NUMERICS_TEST(ne, !=)
  NUMERICS_SUM(add, +) NUMERICS_SUM(sub, -) NUMERICS_SUM(mul, *) NUMERICS_SUM(div, /)
  NUMERICS_MATH(exp) NUMERICS_MATH(expm1) NUMERICS_MATH(log) NUMERICS_MATH(log1p) NUMERICS_MATH(log2)
  NUMERICS_MATH(log10) NUMERICS_MATH(sqrt) NUMERICS_MATH(sin) NUMERICS_MATH(cos) NUMERICS_MATH(tan)
  NUMERICS_MATH(asin) NUMERICS_MATH(acos) NUMERICS_MATH(atan) NUMERICS_MATH(sinh) NUMERICS_MATH(cosh)
  NUMERICS_MATH(tanh) NUMERICS_MATH(erf) NUMERICS_MATH(erfc) NUMERICS_MATH(lgamma)
  NUMERICS_FUNCTION T neg(T a) { return -a; }
  NUMERICS_FUNCTION T abs(T a) { return a < T(0) ? neg(a) : a; }
  NUMERICS_FUNCTION T cinv(T a) { return T(1) / a; }
  NUMERICS_FUNCTION bool isnan(T a) { return a != a; }
  NUMERICS_FUNCTION bool isinf(T a) { return !std::is_integral<T>::value && eq(abs(a), upper_bound()); }
  NUMERICS_FUNCTION T pow(T a, T b) {
    if (!std::is_integral<T>::value) return sizeof(T) > 4 ? T(::pow(double(a), double(b))) : T(::powf(float(a), float(b)));
    T power = T(1);
    for (long long n = static_cast<long long>(b); n > 0; n /= 2, a = mul(a, a))
      if (n % 2) power = mul(power, a);
    return power;
  }
};
template <typename From, typename To>
struct ScalarCast {
  NUMERICS_FUNCTION To to(const From value) { return static_cast<To>(value); }
};
#endif
