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

// bf16 is the top half of an f32, so a word widens with a shift and a mask, and narrows with one permutation.
template <class Op> __device__ inline Pack<bf16> pairwise(Pack<bf16> a, Pack<bf16> b, Op op) {
    Pack<u32> x = bit_cast<Pack<u32>>(a), y = bit_cast<Pack<u32>>(b);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        f32 low = op(__uint_as_float(x.lane[k] << 16), __uint_as_float(y.lane[k] << 16));
        f32 high = op(__uint_as_float(x.lane[k] & 0xffff0000), __uint_as_float(y.lane[k] & 0xffff0000));
        x.lane[k] = __byte_perm(round_top_half(low), round_top_half(high), 0x7632);
    }
    return bit_cast<Pack<bf16>>(x);
}
__device__ inline Pack<bf16> times(Pack<bf16> a, Pack<bf16> b) {
    return pairwise(a, b, [](f32 x, f32 y) { return times(x, y); });
}
__device__ inline Pack<bf16> plus(Pack<bf16> a, Pack<bf16> b) {
    return pairwise(a, b, [](f32 x, f32 y) { return plus(x, y); });
}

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
