// a[i] = a[i] * factor + addend, in one pass: each byte is read once and written once.
#include "pack.cuh"
#include "prefetch.cuh"

template <class T> __device__ inline Pack<T> scaled(Pack<T> pack, T factor) { return times(pack, splat(factor)); }

// Two bytes a multiplication: with a zero byte between them, their products cannot meet.
__device__ inline Pack<u8> scaled(Pack<u8> pack, u8 factor) {
    Pack<u32> words = bit_cast<Pack<u32>>(pack);
#pragma unroll
    for (u32& word : words.lane)
        word = ((word & 0x00ff00ff) * factor & 0x00ff00ff) | ((word & 0xff00ff00) * factor & 0xff00ff00);
    return bit_cast<Pack<u8>>(words);
}

// Adding zero would turn -0.0 into 0.0, so an absent addend is a flag and not a value.
template <class T> __device__ inline void scale(T* a, u64 len, T factor, T addend, bool add) {
    for_my_pack<T>(
        len,
        [&](u64 i) {
            Pack<T> product = scaled(load(a + i), factor);
            if (add) store(a + i, plus(product, splat(addend)));
            else store(a + i, product);
        },
        [&](u64 i) { a[i] = add ? plus(times(a[i], factor), addend) : times(a[i], factor); });
}

#define SCALE(T)                                                                                         \
    extern "C" __global__ void scale_##T(T* a, u64 len, u64 factor, u64 addend, u64 add, u64 ahead) {    \
        prefetch(a, len, ahead);                                                                         \
        scale(a, len, bit_cast<T>(factor), bit_cast<T>(addend), add);                                    \
    }
FOR_EACH_ARITHMETIC(SCALE)
