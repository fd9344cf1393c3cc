// a[i] = start + i * step, with i first converted to the element type. It only writes.
#include "pack.cuh"

template <class T> __device__ inline void iota(T* a, u64 len, T start, T step) {
    auto value = [&](u64 i) { return plus(start, times(from_index<T>(i), step)); };
    for_my_pack<T>(
        len,
        [&](u64 i) {
            Pack<T> pack;
#pragma unroll
            for (int k = 0; k < Pack<T>::LANES; ++k) pack.lane[k] = value(i + k);
            store(a + i, pack);
        },
        [&](u64 i) { a[i] = value(i); });
}

#define IOTA(T)                                                                  \
    extern "C" __global__ void iota_##T(T* a, u64 len, u64 start, u64 step) {    \
        iota(a, len, bit_cast<T>(start), bit_cast<T>(step));                     \
    }
FOR_EACH_ARITHMETIC(IOTA)
