#ifndef CHECK_ARGUMENT
#include <c10/util/Exception.h>
#define CHECK_ARGUMENT(TEST, POSITION, ...) TORCH_CHECK(TEST, __VA_ARGS__)
#endif
