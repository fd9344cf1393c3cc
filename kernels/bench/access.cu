// Sums chosen elements. A warp's loads are served in 32-byte sectors, so the bytes between them are fetched and wasted.
#include "element.cuh"

__device__ inline void add_to_total(u64 sum, u64* total) {
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// Eight loads in flight a thread, so that the pattern is what limits the rate, and not latency.
template <class Index> __device__ inline void gather(const u32* a, u32 count, u64* total, Index index) {
    u64 sum = 0;
    u32 i = thread_index(), stride = thread_count();
#pragma unroll 1
    for (; i + 7 * stride < count; i += 8 * stride) {
        u32 values[8];
#pragma unroll
        for (int k = 0; k < 8; ++k) values[k] = a[index(i + k * stride)];
#pragma unroll
        for (u32 value : values) sum += value;
    }
#pragma unroll 1
    for (; i < count; i += stride) sum += a[index(i)];
    add_to_total(sum, total);
}

extern "C" __global__ void strided(const u32* a, u64 count, u64* total, u64 stride, u64 offset) {
    gather(a, count, total, [=](u32 i) { return i * u32(stride) + u32(offset); });
}

// Runs of 2^run_bits neighbours, at places that `Walk::index` in src/bench/region.rs shuffles the same way.
extern "C" __global__ void shuffled(const u32* a, u64 count, u64* total, u64 run_bits, u64 place_bits) {
    u32 run = run_bits, mask = (1u << place_bits) - 1, half = place_bits / 2 + 1;
    gather(a, count, total, [=](u32 i) {
        u32 place = (i >> run) * 0x9e3779b1 & mask;
        place = (place ^ place >> half) * 0x85ebca6b & mask;
        return place << run | (i & (1u << run) - 1);
    });
}

// Sums `touched` of `pages` 4 KiB pages, evenly spread. It runs with 256 threads a block.
extern "C" __global__ void read_pages(const ulonglong2* a, u64 touched, u64 pages, u64* total) {
    u64 sum = 0;
#pragma unroll 1
    for (u64 page = blockIdx.x; page < touched; page += gridDim.x) {
        ulonglong2 pair = a[(touched == pages ? page : page * pages / touched) * 256 + threadIdx.x];
        sum += pair.x + pair.y;
    }
    add_to_total(sum, total);
}

// A copy made by the multiprocessors, which reaches pinned host memory without the copy engines.
extern "C" __global__ void copy_packs(uint4* __restrict__ to, const uint4* __restrict__ from, u64 packs) {
    u64 i = thread_index(), stride = thread_count();
#pragma unroll 1
    for (; i + 3 * stride < packs; i += 4 * stride) {
        uint4 held[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) held[k] = from[i + k * stride];
#pragma unroll
        for (int k = 0; k < 4; ++k) to[i + k * stride] = held[k];
    }
#pragma unroll 1
    for (; i < packs; i += stride) to[i] = from[i];
}
