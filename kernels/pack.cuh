// Sixteen bytes a thread: the widest access there is, and what it takes to keep the memory bus full.
// One element a thread leaves too few bytes in flight, and reaches about 80% of this.
#pragma once
#include "element.cuh"

template <class T> struct alignas(16) Pack {
    static constexpr int LANES = 16 / sizeof(T);
    T lane[LANES];
};

// Going through uint4 makes it one instruction whatever T is. `at` must be 16-byte aligned.
template <class T> __device__ inline Pack<T> load(const T* at) {
    return bit_cast<Pack<T>>(*reinterpret_cast<const uint4*>(at));
}
template <class T> __device__ inline void store(T* at, Pack<T> pack) {
    *reinterpret_cast<uint4*>(at) = bit_cast<uint4>(pack);
}

template <class T> __device__ inline Pack<T> splat(T value) {
    Pack<T> pack;
#pragma unroll
    for (int k = 0; k < Pack<T>::LANES; ++k) pack.lane[k] = value;
    return pack;
}

// Lane by lane, for the types that have nothing better.
template <class T> __device__ inline Pack<T> times(Pack<T> a, Pack<T> b) {
#pragma unroll
    for (int k = 0; k < Pack<T>::LANES; ++k) a.lane[k] = times(a.lane[k], b.lane[k]);
    return a;
}
template <class T> __device__ inline Pack<T> plus(Pack<T> a, Pack<T> b) {
#pragma unroll
    for (int k = 0; k < Pack<T>::LANES; ++k) a.lane[k] = plus(a.lane[k], b.lane[k]);
    return a;
}

// A thread that is computing has no load in flight, so the narrow types work on whole words.
#define WORDWISE(name, T, instruction)                                             \
    __device__ inline Pack<T> name(Pack<T> a, Pack<T> b) {                         \
        Pack<u32> x = bit_cast<Pack<u32>>(a), y = bit_cast<Pack<u32>>(b);          \
        _Pragma("unroll") for (int k = 0; k < 4; ++k)                              \
            asm(instruction " %0, %0, %1;" : "+r"(x.lane[k]) : "r"(y.lane[k]));    \
        return bit_cast<Pack<T>>(x);                                               \
    }
WORDWISE(times, f16, "mul.rn.f16x2")
WORDWISE(plus, f16, "add.rn.f16x2")

// Gives this thread its pack. The one thread whose pack runs past `len` goes element by element instead.
// One pack a thread, with no loop, beats a grid-stride loop: blocks start in address order, so DRAM sees one sweep.
template <class T, class Whole, class Single>
__device__ inline void for_my_pack(u64 len, Whole whole, Single single) {
    u64 first = thread_index() * Pack<T>::LANES;
    if (first + Pack<T>::LANES <= len) {
        whole(first);
    } else {
#pragma unroll 1
        for (u64 i = first; i < len; ++i) single(i);
    }
}
