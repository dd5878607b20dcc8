#ifndef TRANSFORM_ITERATOR_HELPER
#define TRANSFORM_ITERATOR_HELPER
// CUB's iterator named its value type first, and Thrust's names it last.
#include <cstddef>
#include <thrust/iterator/transform_iterator.h>
template <typename Value, typename Function, typename Iterator, typename Offset = std::ptrdiff_t>
using transform_input_iterator = thrust::transform_iterator<Function, Iterator, Value, Value>;
#endif
