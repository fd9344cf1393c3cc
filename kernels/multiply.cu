// a[i] *= c[i], where c is a parameter or the address stored in `multiplier`.
#include "pack.cuh"
#include "prefetch.cuh"

// Lives on the device. The host sets it by copying an address into it, never by allocating "into" it.
__device__ const void* multiplier;

// No __restrict__: a buffer may be multiplied by itself.
template <class T> __device__ inline void multiply(T* a, u64 len, const T* c, u64 ahead) {
    prefetch(a, len, ahead);
    prefetch(c, len, ahead);
    for_my_pack<T>(
        len,
        [&](u64 i) { store(a + i, times(load(a + i), load(c + i))); },
        [&](u64 i) { a[i] = times(a[i], c[i]); });
}

#define MULTIPLY(T)                                                                     \
    extern "C" __global__ void multiply_##T(T* a, u64 len, const T* c, u64 ahead) {     \
        multiply(a, len, c, ahead);                                                     \
    }                                                                                   \
    extern "C" __global__ void multiply_by_symbol_##T(T* a, u64 len, u64 ahead) {       \
        multiply(a, len, static_cast<const T*>(multiplier), ahead);                     \
    }
FOR_EACH_ARITHMETIC(MULTIPLY)
