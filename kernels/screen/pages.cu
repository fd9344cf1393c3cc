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
    u32 index = 0;
#pragma unroll
    for (u32 later = 1; later < AREAS; later++) index += areas.each[later].first_block <= blockIdx.x;
    const Area &area = areas.each[index];
    u64 number = (u64)(blockIdx.x - area.first_block) * PAGES_OF_BLOCK + threadIdx.x / WARP_THREADS;
    u64 left = area.bytes - min(area.bytes, number * PAGE_BYTES);
    return {area, number, threadIdx.x % WARP_THREADS, (u32)min(left, (u64)PAGE_BYTES)};
}

// Ones in the word's bytes that are undefined. The first product brings each of four bits to a byte of its own.
static __device__ u32 undefined_in(const Area &area, u64 word) {
    return area.undefined ? ((area.undefined[word / 8] >> word % 8 * 4 & 15) * 0x00204081 & 0x01010101) * 0xff : 0;
}

static __device__ u32 poisoned(const Area &area, u64 word) {
    u32 undefined = undefined_in(area, word);
    return (area.original[word] & ~undefined) | (POISON & undefined);
}

// Clears its shadow, and copies it if it is to be changed. One launch for all takes less time than the driver's calls.
extern "C" __global__ void prepare(Areas areas) {
    auto [area, number, lane, bytes] = own_page(areas);
    u32 cell_bytes = area.kind == CONTESTED ? 8 : 1, granules = (bytes + (1 << area.shift) - 1) >> area.shift;
    uint4 *shadow = (uint4 *)((char *)area.shadow + (number * PAGE_BYTES >> area.shift) * cell_bytes);
    for (u32 at = lane; at * 16 < granules * cell_bytes; at += WARP_THREADS) shadow[at] = make_uint4(0, 0, 0, 0);
    if (area.data == area.original) return;
    u64 first = number * PAGE_BYTES / 16;
    constexpr u32 AT_ONCE = PAGE_BYTES / 16 / WARP_THREADS;
    uint4 pieces[AT_ONCE];
#pragma unroll
    for (u32 turn = 0, at = lane; turn < AT_ONCE; turn++, at += WARP_THREADS) {
        if (at * 16 < bytes) pieces[turn] = ((const uint4 *)area.original)[first + at];
    }
#pragma unroll
    for (u32 turn = 0, at = lane; turn < AT_ONCE; turn++, at += WARP_THREADS) {
        if (at * 16 < bytes) ((uint4 *)area.data)[first + at] = pieces[turn];
    }
    // Code that is not checked writes unseen, and may well write the zeros that were there.
    if (area.kind == OPAQUE && area.undefined) {
        __syncwarp();
        for (u32 at = lane; at * 4 < bytes; at += WARP_THREADS) area.data[first * 4 + at] = poisoned(area, first * 4 + at);
    }
}

// One random word in billions is the poison by chance. So it counts as written if two words on each side of it were.
static __device__ bool was_written(const Area &area, u64 word) {
    auto differs = [&](u64 word) { return word < (area.bytes + 3) / 4 && area.data[word] != poisoned(area, word); };
    if (differs(word)) return true;
    return undefined_in(area, word) && differs(word - 1) && differs(word + 1) && differs(word - 2) && differs(word + 2);
}

// Sixteen granules: a bit for each that was read, one for each that was written, and all the marks that any has.
struct Marks {
    u32 read, written, some;
};

// Only `count` of them exist.
static __device__ Marks marks_from(const Area &area, u64 first, u32 count) {
    Marks found = {};
    if (area.kind != CONTESTED) {
        uint4 marks = ((const uint4 *)area.shadow)[first / 16];
        u32 words[] = {marks.x, marks.y, marks.z, marks.w};
#pragma unroll
        for (u32 index = 0; index < 4; index++) {
            // The product brings the lowest bit of each byte to the top.
            auto lowest_bits = [&](u32 word) { return (word & 0x01010101) * 0x10204080 >> 28 << 4 * index; };
            found.read |= lowest_bits(words[index] / READ), found.written |= lowest_bits(words[index] / WRITTEN);
            found.some |= words[index];
        }
        found.some |= found.some >> 16, found.some |= found.some >> 8;
    }
#pragma unroll 1
    for (u32 index = 0; index < count && (area.kind == CONTESTED || area.kind == OPAQUE); index++) {
        u32 mark = area.kind == CONTESTED                                 ? ((const u64 *)area.shadow)[first + index] >> CELL_MARK
                   : was_written(area, ((first + index) << area.shift) / 4) ? WRITTEN | PLAIN
                                                                          : 0;
        found.read |= (mark / READ & 1) << index, found.written |= (mark / WRITTEN & 1) << index, found.some |= mark;
    }
    return found;
}

extern "C" __global__ void sum_up(Areas areas) {
    auto [area, number, lane, bytes] = own_page(areas);
    if (!bytes) return;
    u64 first = number * PAGE_BYTES >> area.shift;
    // Above the marks that some granules have, it has the `READ` and `WRITTEN` that some lack.
    constexpr u32 LACKING = 8;
    u32 granules = (bytes + (1 << area.shift) - 1) >> area.shift, seen = 0;
#pragma unroll 2
    for (u32 at = 16 * lane; at < PAGE_BYTES >> area.shift; at += 16 * WARP_THREADS) {
        u32 count = min(granules - min(granules, at), 16), each = (1 << count) - 1;
        Marks marks = count ? marks_from(area, first + at, count) : Marks{};
        seen |= (marks.some & (USERS - 1)) | ((marks.read != each) * READ | (marks.written != each) * WRITTEN) << LACKING;
        area.read[(first + at) / 16] = marks.read;
        if (area.written) area.written[(first + at) / 16] = marks.written;
    }
    for (u32 step = 1; step < WARP_THREADS; step *= 2) seen |= __shfl_xor_sync(~0u, seen, step);
    if (lane == 0) area.pages[number] = (~seen >> LACKING & (READ | WRITTEN)) | seen << SOME;
}
