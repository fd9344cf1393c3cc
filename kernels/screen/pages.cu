// What is done to whole arrays, before and after a screened launch or a library's call. A warp takes one page.
#include "screen/layout.cuh"

// As any kind of float it is next to zero, which is what fresh memory usually holds.
constexpr u32 POISON = 0x80138027;

struct Page {
    Area area;
    u64 number;
    u32 lane, bytes;
};

static __device__ Page own_page(const Areas &areas) {
    Area area = areas.each[0];
#pragma unroll
    for (const Area &other : areas.each) {
        if (other.bytes && other.first_block <= blockIdx.x) area = other;
    }
    u64 number = (u64)(blockIdx.x - area.first_block) * PAGES_OF_BLOCK + threadIdx.x / WARP_THREADS;
    u64 left = area.bytes - min(area.bytes, number * PAGE_BYTES);
    return {area, number, threadIdx.x % WARP_THREADS, (u32)min(left, (u64)PAGE_BYTES)};
}

static __device__ bool is_undefined(const Area &area, u64 word) {
    return area.undefined && (area.undefined[word / 8] >> word % 8 * 4 & 15) == 15;
}

// Code that is not checked writes unseen, and may well write the zeros that were there.
extern "C" __global__ void poison(Areas areas) {
    auto [area, number, lane, bytes] = own_page(areas);
    for (u32 at = 4 * lane; at < bytes; at += 4 * WARP_THREADS) {
        u64 word = (number * PAGE_BYTES + at) / 4;
        if (is_undefined(area, word)) area.data[word] = POISON;
    }
}

// One word in billions is the poison by chance, so the word beside it has to be as it was too.
static __device__ bool was_written(const Area &area, u64 word) {
    auto differs = [&](u64 word) { return area.data[word] != (is_undefined(area, word) ? POISON : area.original[word]); };
    return differs(word) || (is_undefined(area, word) && is_undefined(area, word ^ 1) && differs(word ^ 1));
}

static __device__ u32 mark_of(const Area &area, u64 granule) {
    if (area.kind == CONTESTED) return ((const u64 *)area.shadow)[granule] >> CELL_MARK & (USERS - 1);
    u32 mark = area.shadow ? ((const u8 *)area.shadow)[granule] & (USERS - 1) : 0;
    return area.kind == OPAQUE && was_written(area, (granule << area.shift) / 4) ? mark | WRITTEN | PLAIN : mark;
}

extern "C" __global__ void sum_up(Areas areas) {
    auto [area, number, lane, bytes] = own_page(areas);
    if (!bytes) return;
    u64 first = number * PAGE_BYTES >> area.shift;
    u32 granules = (bytes + (1 << area.shift) - 1) >> area.shift, all = READ | WRITTEN, some = 0;
    // The loads of a round are made together, or each would wait for the one before.
    constexpr u32 AT_ONCE = 8;
    for (u32 round = 0; round < PAGE_BYTES >> area.shift; round += AT_ONCE * WARP_THREADS) {
        u32 marks[AT_ONCE], read = 0, written = 0;
#pragma unroll
        for (u32 turn = 0; turn < AT_ONCE; turn++) {
            u32 granule = round + turn * WARP_THREADS + lane;
            marks[turn] = granule < granules ? mark_of(area, first + granule) : 0;
        }
#pragma unroll
        for (u32 turn = 0; turn < AT_ONCE; turn++) {
            if (round + turn * WARP_THREADS + lane < granules) all &= marks[turn], some |= marks[turn];
            u32 reads = __ballot_sync(~0u, marks[turn] & READ), writes = __ballot_sync(~0u, marks[turn] & WRITTEN);
            if (lane == turn) read = reads, written = writes;
        }
        u64 word = (first + round) / WARP_THREADS + lane;
        if (lane < AT_ONCE) area.read[word] = read;
        if (lane < AT_ONCE && area.written) area.written[word] = written;
    }
    for (u32 step = 1; step < WARP_THREADS; step *= 2) {
        all &= __shfl_xor_sync(~0u, all, step), some |= __shfl_xor_sync(~0u, some, step);
    }
    if (lane == 0) area.pages[number] = all | some << SOME;
}
