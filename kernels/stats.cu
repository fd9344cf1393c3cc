// Minimum, maximum, sum and NaN count in one read of the buffer. Each block leaves one summary for the host to merge,
// which needs no atomics and makes a float sum the same on every run.
#include "pack.cuh"

// Mirrored in src/backend/cuda/kernels.rs. An integer sum is high * 2^32 + low; a float sum is an f64 in `low`.
struct Summary { u64 min, max, low, high, nan_count; };

template <class T> __device__ inline u64 bits_of(T value) {
    union { u64 bits; T value; } both = {0};
    both.value = value;
    return both.bits;
}

template <class T> __device__ inline T from_lane_above(T value, int distance) {
    return __shfl_down_sync(0xffffffff, value, distance);
}

// Wide is the register type that T is compared in.
template <class T, class Wide> struct IntegerTally {
    static constexpr bool SIGNED = T(-1) < 0;
    static constexpr T MOST = T(~0ull >> (64 - 8 * sizeof(T) + SIGNED));
    Wide least = MOST, most = T(~MOST);
    // Exact while a block sees under 2^31 elements, which the launch ensures.
    i64 low = 0, high = 0;

    __device__ void add(T value) {
        least = min(least, Wide(value));
        most = max(most, Wide(value));
        if constexpr (sizeof(T) == 8) {
            low += u32(value);
            high += i64(value >> 32);
        } else {
            low += value;
        }
    }
    __device__ void absorb(int distance) {
        least = min(least, from_lane_above(least, distance));
        most = max(most, from_lane_above(most, distance));
        low += from_lane_above(low, distance);
        high += from_lane_above(high, distance);
    }
    __device__ Summary summary() const { return {bits_of(T(least)), bits_of(T(most)), u64(low), u64(high), 0}; }
};

__device__ inline f32 widen(f32 x) { return x; }
__device__ inline f64 widen(f64 x) { return x; }
__device__ inline f16 narrow(f32 x, f16) { return to_f16(x); }
__device__ inline bf16 narrow(f32 x, bf16) { return to_bf16(x); }
template <class T> __device__ inline T narrow(T x, T) { return x; }

template <class T, class Wide> struct FloatTally {
    // min and max return their other operand when one is NaN.
    Wide least = __int_as_float(0x7f800000), most = -least;
    f64 sum = 0;
    u32 nan_count = 0;

    __device__ void add(T element) {
        Wide value = widen(element);
        least = min(least, value);
        most = max(most, value);
        if (value == value) sum += value;
        else ++nan_count;
    }
    __device__ void absorb(int distance) {
        least = min(least, from_lane_above(least, distance));
        most = max(most, from_lane_above(most, distance));
        sum += from_lane_above(sum, distance);
        nan_count += from_lane_above(nan_count, distance);
    }
    __device__ Summary summary() const {
        return {bits_of(narrow(least, T())), bits_of(narrow(most, T())), bits_of(sum), 0, nan_count};
    }
};

template <class Tally> __device__ inline void reduce_warp(Tally& tally) {
#pragma unroll 1
    for (int distance = 16; distance > 0; distance /= 2) tally.absorb(distance);
}

template <class T, class Tally> __device__ inline void stats(const T* a, u64 len, Summary* summaries) {
    constexpr int LANES = Pack<T>::LANES;
    // Several loads in flight a thread hide the latency that the arithmetic would expose.
    constexpr int DEPTH = sizeof(T) >= 4 ? 4 : 2;
    Tally tally;
    u64 stride = thread_count() * LANES, i = thread_index() * LANES;
#pragma unroll 1
    for (; i + (DEPTH - 1) * stride + LANES <= len; i += DEPTH * stride) {
        Pack<T> packs[DEPTH];
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) packs[d] = load(a + i + d * stride);
#pragma unroll
        for (int k = 0; k < DEPTH * LANES; ++k) tally.add(packs[k / LANES].lane[k % LANES]);
    }
#pragma unroll 1
    for (; i < len; i += stride)
#pragma unroll 1
        for (u64 k = i; k < min(i + LANES, len); ++k) tally.add(a[k]);

    __shared__ Summary storage[32];
    Tally* warps = reinterpret_cast<Tally*>(storage);
    static_assert(sizeof(Tally) <= sizeof(Summary), "a tally must fit its slot");
    reduce_warp(tally);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = tally;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    tally = threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : Tally();
    reduce_warp(tally);
    if (threadIdx.x == 0) summaries[blockIdx.x] = tally.summary();
}

// The bounds cap the registers at 32, so that the whole grid is resident at once.
#define STATS(T, Tally, Wide)                                                                                  \
    extern "C" __global__ void __launch_bounds__(512, 4) stats_##T(const T* a, u64 len, Summary* summaries) {  \
        stats<T, Tally<T, Wide>>(a, len, summaries);                                                           \
    }
STATS(i8, IntegerTally, i32)
STATS(u8, IntegerTally, u32)
STATS(i16, IntegerTally, i32)
STATS(u16, IntegerTally, u32)
STATS(i32, IntegerTally, i32)
STATS(u32, IntegerTally, u32)
STATS(i64, IntegerTally, i64)
STATS(u64, IntegerTally, u64)
STATS(f16, FloatTally, f32)
STATS(bf16, FloatTally, f32)
STATS(f32, FloatTally, f32)
STATS(f64, FloatTally, f64)
