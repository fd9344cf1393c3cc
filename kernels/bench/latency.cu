// One thread follows a chain of pointers, one to each 128-byte line. Each load waits for the last, so its time shows.
#include "element.cuh"

// `next` lists each line's successor.
extern "C" __global__ void link(u64* lines, const u32* next, u64 count) {
    u64 i = thread_index();
    if (i < count) lines[i * 16] = u64(lines + next[i] * 16ull);
}

__device__ inline u64 hop(u64 at, u64 hops) {
#pragma unroll 8
    for (u32 left = hops; left > 0; --left) asm volatile("ld.global.u64 %0, [%0];" : "+l"(at));
    return at;
}

// The warm-up and all the samples share one launch, since L1 is emptied between launches.
// `results` gets the address reached, then each sample's nanoseconds.
extern "C" __global__ void chase(u64 at, u64 warm_hops, u64 hops, u64 samples, u64* results) {
    __shared__ u64 times[64];
    at = hop(at, warm_hops);
#pragma unroll 1
    for (u64 sample = 0; sample < samples; ++sample) {
        u64 start = nanoseconds();
        at = hop(at, hops);
        times[sample] = nanoseconds() - start;
    }
    results[0] = at;
#pragma unroll 1
    for (u64 sample = 0; sample < samples; ++sample) results[1 + sample] = times[sample];
}

// Times device-side `new` and `delete` from inside. `results` gets the nanoseconds, or 0 if `new` failed.
extern "C" __global__ void time_heap(u64 bytes, u64* results) {
    u64 start = nanoseconds();
    for (int round = 0; round < 8; ++round) {
        volatile u8* memory = new u8[bytes];
        if (!memory) { *results = 0; return; }
        memory[bytes - 1] = round;
        bool holds = memory[bytes - 1] == round;
        delete[] memory;
        if (!holds) { *results = 0; return; }
    }
    *results = (nanoseconds() - start) / 8;
}
