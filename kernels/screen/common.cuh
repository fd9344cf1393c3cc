// What every hook uses: the plan, the block's own state, and the ways to report.
#include "screen/layout.cuh"

// A hook's body is pasted where it is needed, with constants for most arguments. So it has only the common case, and
// calls a `RARE` function for the rest.
#define HOOK extern "C" __device__
#define INLINE static __device__ __forceinline__
#define RARE static __device__ __noinline__

__constant__ Plan gpumem_plan;
extern __shared__ __align__(16) char gpumem_shared_memory[];

INLINE Block &own_block() { return *(Block *)gpumem_shared_memory; }
INLINE u32 block_number() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
INLINE u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
INLINE u32 thread_number() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
INLINE Caller &own_caller() { return ((Caller *)(gpumem_shared_memory + gpumem_plan.callers))[thread_number()]; }

INLINE u32 bytes_of(u32 how) { return 1 << (how & SIZE); }
INLINE u32 mode_of(u32 how) { return how >> MODE & 3; }
INLINE u32 mark_of(u32 how) { return how >> MARK & MARK_BITS; }

// Lanes that call a function together return together. A loop around an atomic may part them, and ptxas 13 can take
// them to be together all the same, and then leaves out the wait before a barrier or a shuffle.
struct Together {
    // The lane's own bit is there already. It keeps ptxas from reading one lane's mask for all: lanes that have called
    // from two places may run as one by the end, and some would then never be waited for.
    u32 lanes = __activemask() | 1 << thread_number() % WARP_THREADS;
    __device__ ~Together() { __syncwarp(lanes); }
};

// A million threads may have the same to say, so each looks before it writes.
INLINE void raise(u32 &flags, u32 more) {
    if (more & ~flags) atomicOr(&flags, more);
}

RARE void suspect(u32 site, u32 flags, u32 other_block) {
    Results &results = *gpumem_plan.results;
    u32 block = block_number();
    raise(results.flags, flags);
    u64 &example = results.examples[site % SLOTS][other_block != block];
    u64 pair = ~((u64)max(block, other_block) << 32 | min(block, other_block));
    if (pair > example) atomicMax(&example, pair), results.sites[site % SLOTS] = site + 1;
    if (!*(volatile u32 *)&own_block().is_listed && !atomicExch(&own_block().is_listed, 1)) {
        u32 place = atomicAdd(&results.listed, 1);
        if (place < MAX_LISTED) results.blocks[place] = block;
    }
}

INLINE void suspect(u32 site, u32 flags = 0) { suspect(site, flags, block_number()); }

// The launch is run again, with a plan that provides it. `array` is its place among the needs.
RARE void need(u32 array, u32 what) {
    raise((&gpumem_plan.results->needs[0])[array], what);
    raise(gpumem_plan.results->flags, NEEDS_MORE);
}

INLINE u32 need_of(Kind kind) { return 1 << NEEDS_KIND << kind; }

// For what only the emulator can do.
HOOK void gpumem_give_up(u32 site) {
    suspect(site, HALTED);
    asm volatile("exit;");
}

HOOK void gpumem_too_deep(u32 site) {
    suspect(site, HALTED | TOO_DEEP);
    asm volatile("exit;");
}

// For a division by zero, whose result may never be used.
HOOK void gpumem_doubt(u32 site) { suspect(site); }

// The emulator prints it, when it runs this block.
HOOK void gpumem_print(u32 site) { suspect(site, PRINTS); }

// Once the launch's results are void, a thread may be waiting for one that has ended.
INLINE void end_if_void() {
    if (*(volatile u32 *)&gpumem_plan.results->flags & (HALTED | NEEDS_MORE)) asm volatile("exit;");
}

RARE void tick(u32 site) {
    end_if_void();
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    u64 first = atomicCAS(&own_block().first_tick, 0, now);
    if (first && now > first + gpumem_plan.patience_nanoseconds) {
        suspect(site, HALTED | TIMED_OUT);
        asm volatile("exit;");
    }
}

// Called now and then in every loop, so that none runs for ever.
HOOK void gpumem_tick(u32 site) { tick(site); }
