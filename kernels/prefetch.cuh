// A resident thread has one load in flight at most. Asking L2 for what later blocks will load keeps DRAM's queues fuller.
#pragma once
#include "element.cuh"

// For threads that take 16 bytes each, so one in eight asks for its 128-byte line. With `ahead` at 0, none does.
template <class T> __device__ inline void prefetch(const T* array, u64 len, u64 ahead) {
    u64 offset = 16 * thread_index() + ahead;
    if (ahead != 0 && threadIdx.x % 8 == 0 && offset < len * sizeof(T))
        asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(array) + offset));
}
