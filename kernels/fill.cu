// a[i] = value. It does no arithmetic, so one kernel serves every type of a width.
#include "pack.cuh"

template <class T> __device__ inline void fill(T* a, u64 len, T value) {
    for_my_pack<T>(len, [&](u64 i) { store(a + i, splat(value)); }, [&](u64 i) { a[i] = value; });
}

#define FILL(T) \
    extern "C" __global__ void fill_##T(T* a, u64 len, u64 value) { fill(a, len, T(value)); }
FOR_EACH_WIDTH(FILL)
