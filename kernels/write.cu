// One thread stores one value.
#include "element.cuh"

#define WRITE(T) \
    extern "C" __global__ void write_##T(T* a, u64 index, u64 value) { a[index] = T(value); }
FOR_EACH_WIDTH(WRITE)
