// Element types and their arithmetic, which must match src/array bit for bit.
// Nothing here needs a toolkit header, so NVRTC alone can compile it.
#pragma once

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

// Wrapping arithmetic gives the same bits for both signs, so signed buffers use the unsigned kernels.
#define FOR_EACH_ARITHMETIC(X) X(u8) X(u16) X(u32) X(u64) X(f16) X(bf16) X(f32) X(f64)
#define FOR_EACH_WIDTH(X) X(u8) X(u16) X(u32) X(u64)

__device__ inline f32 widen(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}
__device__ inline f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

__device__ inline f16 to_f16(f32 x) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
    return narrow;
}

// Rounds to nearest even by hand: the instruction for it needs Ampere.
__device__ inline u32 round_top_half(f32 x) {
    // The GPU's arithmetic gives one NaN, 0x7fffffff, which the rounding would carry into the sign.
    u32 bits = min(__float_as_int(x), 0x7fff0000);
    return bits + 0x7fff + (bits >> 16 & 1);
}
__device__ inline bf16 to_bf16(f32 x) { return {u16(round_top_half(x) >> 16)}; }

// `1u *` keeps 16-bit products out of signed int, where overflow is undefined.
template <class T> __device__ inline T times(T a, T b) { return T(1u * a * b); }
template <class T> __device__ inline T plus(T a, T b) { return T(a + b); }

// The _rn forms are never fused into a multiply-add, so each operation rounds as NumPy's does.
__device__ inline f32 times(f32 a, f32 b) { return __fmul_rn(a, b); }
__device__ inline f32 plus(f32 a, f32 b) { return __fadd_rn(a, b); }
__device__ inline f64 times(f64 a, f64 b) { return __dmul_rn(a, b); }
__device__ inline f64 plus(f64 a, f64 b) { return __dadd_rn(a, b); }
__device__ inline f16 times(f16 a, f16 b) { return to_f16(times(widen(a), widen(b))); }
__device__ inline f16 plus(f16 a, f16 b) { return to_f16(plus(widen(a), widen(b))); }
__device__ inline bf16 times(bf16 a, bf16 b) { return to_bf16(times(widen(a), widen(b))); }
__device__ inline bf16 plus(bf16 a, bf16 b) { return to_bf16(plus(widen(a), widen(b))); }

template <class T> __device__ inline T from_index(u64 i) { return T(i); }
template <> __device__ inline f16 from_index<f16>(u64 i) { return to_f16(f32(i)); }
template <> __device__ inline bf16 from_index<bf16>(u64 i) { return to_bf16(f32(i)); }

// Scalars travel as the low bytes of a u64, so every kernel's parameters are 8 bytes wide.
template <class To, class From> __device__ inline To bit_cast(From from) {
    static_assert(sizeof(To) <= sizeof(From), "the source must cover the result");
    union { From from; To to; } both = {from};
    return both.to;
}

// 64 bits wide, since a buffer may hold more than 2^32 elements.
__device__ inline u64 thread_index() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline u64 thread_count() { return u64(gridDim.x) * blockDim.x; }

__device__ inline u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
