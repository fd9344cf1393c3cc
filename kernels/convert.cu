// to[i] = from[i], between any two dtypes, by the rules of src/array/element.rs.
// One kernel serves all 144 pairs. Every thread takes the same branches, so they cost little beside the memory traffic.
#include "element.cuh"

// In the order of DType in src/array/dtype.rs.
#define FOR_EACH_DTYPE(X) X(i8) X(u8) X(i16) X(u16) X(i32) X(u32) X(i64) X(u64) X(f16) X(bf16) X(f32) X(f64)
#define TAG(T) OF_##T,
enum DType : u64 { FOR_EACH_DTYPE(TAG) };

// A thread's elements. Aligned, so that they move in as few instructions as their size allows.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Run {
    T lane[N];
};

// Every value is exact as an i64, a u64 or an f64, so it is rounded only once.
template <class T> __device__ inline u64 exact_bits(T x) { return u64(x); }
__device__ inline u64 exact_bits(f64 x) { return bit_cast<u64>(x); }
__device__ inline u64 exact_bits(f32 x) { return exact_bits(f64(x)); }
__device__ inline u64 exact_bits(f16 x) { return exact_bits(widen(x)); }
__device__ inline u64 exact_bits(bf16 x) { return exact_bits(widen(x)); }

__device__ inline f32 truncate(i64 x) { return __ll2float_rz(x); }
__device__ inline f32 truncate(u64 x) { return __ull2float_rz(x); }
__device__ inline f32 truncate(f64 x) { return __double2float_rz(x); }

// An odd last bit records that something was cut off, so that the second rounding, to 16 bits, meets no false tie.
template <class Wide> __device__ inline f32 round_to_odd(Wide x) {
    f32 narrow = truncate(x);
    return narrow != narrow ? __uint_as_float(0x7fffffff) : __uint_as_float(__float_as_uint(narrow) | (Wide(narrow) != x));
}

// Integers wrap. Floats truncate and saturate, and NaN is 0.
template <class T, class Wide> __device__ inline void assign(T& to, Wide x) { to = T(x); }
template <class T> __device__ inline void assign(T& to, f64 x) {
    constexpr u64 ALL_ONES = ~0ull >> (64 - 8 * sizeof(T));
    if constexpr (T(-1) > T(0)) to = x != x ? 0 : min(__double2ull_rz(x), ALL_ONES);
    else to = x != x ? 0 : max(min(__double2ll_rz(x), i64(ALL_ONES >> 1)), ~i64(ALL_ONES >> 1));
}
#define ASSIGN_FLOATS(Wide)                                                             \
    __device__ inline void assign(f16& to, Wide x) { to = to_f16(round_to_odd(x)); }    \
    __device__ inline void assign(bf16& to, Wide x) { to = to_bf16(round_to_odd(x)); }  \
    __device__ inline void assign(f32& to, Wide x) { to = f32(x); }                     \
    __device__ inline void assign(f64& to, Wide x) { to = f64(x); }
ASSIGN_FLOATS(i64) ASSIGN_FLOATS(u64) ASSIGN_FLOATS(f64)

template <class T, int N> __device__ inline void load_exact(u64 (&exact)[N], const void* from, u64 first) {
    Run<T, N> run = *reinterpret_cast<const Run<T, N>*>(static_cast<const T*>(from) + first);
#pragma unroll
    for (int k = 0; k < N; ++k) exact[k] = exact_bits(run.lane[k]);
}

template <class Wide, class T, int N> __device__ inline void assign_all(Run<T, N>& run, const u64 (&exact)[N]) {
#pragma unroll
    for (int k = 0; k < N; ++k) assign(run.lane[k], bit_cast<Wide>(exact[k]));
}

template <class T, int N> __device__ inline void store_as(void* to, u64 first, const u64 (&exact)[N], DType source) {
    Run<T, N> run;
    if (source >= OF_f16) assign_all<f64>(run, exact);
    else if (source == OF_u64) assign_all<u64>(run, exact);
    else assign_all<i64>(run, exact);
    *reinterpret_cast<Run<T, N>*>(static_cast<T*>(to) + first) = run;
}

template <int N> __device__ inline void convert_run(void* to, DType target, const void* from, DType source, u64 first) {
    u64 exact[N] = {};
#define LOAD(T) case OF_##T: load_exact<T>(exact, from, first); break;
#define STORE(T) case OF_##T: store_as<T>(to, first, exact, source); break;
    switch (source) { FOR_EACH_DTYPE(LOAD) }
    switch (target) { FOR_EACH_DTYPE(STORE) }
}

// Four elements a thread. The one thread whose four run past `len` goes element by element.
extern "C" __global__ void convert(void* to, DType target, const void* from, DType source, u64 len) {
    u64 first = 4 * thread_index();
    if (first + 4 <= len) return convert_run<4>(to, target, from, source, first);
#pragma unroll 1
    for (u64 i = first; i < len; ++i) convert_run<1>(to, target, from, source, i);
}
