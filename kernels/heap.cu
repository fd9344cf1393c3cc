// Memory from the device heap outlives the kernel that made it, but only kernels can reach it.
#include "pack.cuh"

// `new` gives null when the heap is full. Its results are 16-byte aligned.
extern "C" __global__ void heap_new(u8** result, u64 bytes) { *result = new u8[bytes]; }

extern "C" __global__ void heap_delete(u8* memory) { delete[] memory; }

// Stands in for the driver's copy, which refuses heap addresses. Pages start at any element, hence the alignment test.
extern "C" __global__ void heap_copy(u8* to, const u8* from, u64 bytes) {
    bool aligned = (u64(to) | u64(from)) % 16 == 0;
    for_my_pack<u8>(
        bytes,
        [&](u64 i) {
            if (aligned) store(to + i, load(from + i));
            else for (int k = 0; k < 16; ++k) to[i + k] = from[i + k];
        },
        [&](u64 i) { to[i] = from[i]; });
}
