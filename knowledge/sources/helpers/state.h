#ifndef UNUSED_STATE_HELPER
#define UNUSED_STATE_HELPER
// torch keeps no such state any more, but the code may still hand it around.
static void* state = nullptr;
#endif
