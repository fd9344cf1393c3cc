// The checks that src/screen puts into a user's kernel. They only have to suspect every mistake: the emulator judges.
//
// The kernel still computes with the emulator's addresses. Each hook turns one into a real address, or into that of a
// harmless place if the access must not happen. src/screen/layout.rs has the same structs and constants.
typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long long u64;

// A hook's body is pasted where it is needed, with constants for most arguments. So it has only the common case, and
// calls a `RARE` function for the rest.
#define HOOK extern "C" __device__
#define INLINE static __device__ __forceinline__
#define RARE static __device__ __noinline__

constexpr u32 MAX_ARRAYS = 512, MAX_SHARED = 64, MAX_LISTED = 256, SLOTS = 64, PAGE_BYTES = 4096, WARP_THREADS = 32;

// What an instruction does, as one constant: the logarithm of its size, then these, and from `SITE` up its number.
constexpr u32 SIZE = 7, MODE = 3, READS = 1 << 5, READ_ONLY_CACHE = 1 << 6, FLOATS = 7, OWN_ARRAY = 1 << 9, SITE = 16;
// No thread can store to shared memory between the barriers on either side of this load, so it needs no record.
constexpr u32 QUIET = 1 << 10;
// The modes. Several, or'ed together, may run side by side unless that gives `STORE`.
constexpr u32 LOAD = 1, ATOMIC = 2, STORE = 3;

enum Kind : u32 { ONLY_READ, CHANGED, CONSTANT };
enum Flag : u32 { HALTED = 1, TIMED_OUT = 2, REFUSED = 4, BETWEEN_BLOCKS = 8, NEEDS_MORE = 16 };
// Below it, an array's needs have a bit for each size of access that was too small for its cells.
constexpr u32 NEEDS_CHANGING = 1 << 5;

// Each cell stands for 2^shift bytes. It is one byte if the array is not changed, and else eight.
struct Array {
    u64 start, bytes;
    char *data;
    void *cells;
    // A bit for each byte. Null if there is no need to look.
    const u32 *undefined;
    u32 shift;
    Kind kind;
};

// Its data and its cells, of four bytes each, lie at these offsets in the block's shared memory.
struct SharedArray {
    u32 bytes, data, cells, shift;
};

// It starts as zeros, so the least of something is kept as the greatest of its complement.
struct Results {
    uint4 zeros, sink;
    u32 flags, listed, masks, unused;
    u32 needs[MAX_ARRAYS + MAX_SHARED];
    u32 blocks[MAX_LISTED];
    // Addresses that are in no array of the plan.
    u64 misses[SLOTS];
    // By site: the first suspect block, and the first two that conflict.
    u64 examples[SLOTS][2];
};

struct Plan {
    Results *results;
    u64 patience_nanoseconds, shared_window;
    u32 last_array, shared_window_bits, cleared_shared_bytes, unused;
    SharedArray shared[MAX_SHARED];
    // A hash table, by an address's window.
    Array arrays[MAX_ARRAYS];
};

// The start of each block's shared memory. All after `depot_bytes` starts as zeros, and so do the waits and cells after it.
struct Block {
    // The kernel's own local arrays, which have one address in every thread.
    u64 depot, depot_bytes;
    uint4 zeros, sink;
    // By the parity of a barrier's turn: the one that threads came to, and those that threads have wrongly ended before.
    u32 barrier[2], skipped[2];
    u64 first_tick;
    u32 is_listed, unused;
};

__constant__ Plan gpumem_plan;
extern __shared__ __align__(16) char gpumem_shared_memory[];

INLINE Block &own_block() { return *(Block *)gpumem_shared_memory; }
// Only if the kernel's lanes ever meet: for each thread, the site and the lanes that it waits for, or `ENDED`.
INLINE volatile u64 *waits() { return (u64 *)(&own_block() + 1); }
constexpr u64 ENDED = ~0ull;
INLINE u32 block_number() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
INLINE u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
INLINE u32 bytes_of(u32 how) { return 1 << (how & SIZE); }
INLINE u32 mode_of(u32 how) { return how >> MODE & 3; }

// Lanes that call a function together return together. A loop around an atomic may part them, and ptxas 13 can take
// them to be together all the same, and then leaves out the wait before a `barrier.sync` or a shuffle.
struct Together {
    u32 lanes = __activemask();
    __device__ ~Together() { __syncwarp(lanes); }
};

// Reporting. A million threads may have the same to say, so each looks before it writes.

INLINE void raise(u32 &flags, u32 more) {
    if (more & ~flags) atomicOr(&flags, more);
}

RARE void suspect(u32 site, u32 flags, u32 other_block) {
    Results &results = *gpumem_plan.results;
    u32 block = block_number();
    raise(results.flags, flags);
    u64 &example = results.examples[site % SLOTS][other_block != block];
    u64 pair = ~((u64)max(block, other_block) << 32 | min(block, other_block));
    if (pair > example) atomicMax(&example, pair);
    if (!*(volatile u32 *)&own_block().is_listed && !atomicExch(&own_block().is_listed, 1)) {
        u32 place = atomicAdd(&results.listed, 1);
        if (place < MAX_LISTED) results.blocks[place] = block;
    }
}

INLINE void suspect(u32 site, u32 flags = 0) { suspect(site, flags, block_number()); }

// The launch is run again, with a plan that provides it.
RARE void need(u32 array, u32 what) {
    raise(gpumem_plan.results->needs[array], what);
    raise(gpumem_plan.results->flags, NEEDS_MORE);
}

template <class Holder> INLINE void *harmless(Holder &holder, u32 how) {
    return mode_of(how) == LOAD ? &holder.zeros : &holder.sink;
}

// For what only the emulator can do.
HOOK void gpumem_give_up(u32 site) {
    suspect(site, HALTED);
    asm volatile("exit;");
}

// For what can be left out here, if the emulator then runs this block too.
HOOK void gpumem_leave_out(u32 site) { suspect(site); }

// Called now and then in every loop, so that none runs for ever.
RARE void tick(u32 site) {
    if (*(volatile u32 *)&gpumem_plan.results->flags & (HALTED | NEEDS_MORE)) asm volatile("exit;");
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    u64 first = atomicCAS(&own_block().first_tick, 0, now);
    if (first && now > first + gpumem_plan.patience_nanoseconds) {
        suspect(site, HALTED | TIMED_OUT);
        asm volatile("exit;");
    }
}

HOOK void gpumem_tick(u32 site) { tick(site); }

// Races. An access has a *path*: its block, the barriers that have passed, its warp, that warp's syncs, and its lane.
// Two accesses are ordered if their paths first differ in a count, and run side by side if they first differ in a block,
// a warp or a lane. So a cell keeps one path, and three bits for each of those three levels: the modes that it has had
// within the level above, and whether they came from several. A count that wraps around can only raise a false alarm.
//
// A thread's *clock* is its path within the block.

constexpr u32 LANE = 31, SYNC = 5, SYNCS = 31 << SYNC, WARP = 31 << 10, BARRIER = 15, BARRIERS = 1023 << BARRIER;
constexpr u32 CLOCK = LANE | SYNCS | WARP | BARRIERS, AMONG_LANES = 25, AMONG_WARPS = 28, SEVERAL = 4;
// A shared cell's last bit says that it has been written. A global one's says that it has been read, and more follow.
constexpr u32 TOP = 1u << 31, AMONG_BLOCKS = 32, CELL_FLOATS = 35, BLOCK = 37;

INLINE u32 thread_of(u32 clock) { return (clock & WARP) >> SYNC | (clock & LANE); }

// True if the level has now seen several, so that those below it no longer matter.
template <class Cell> INLINE bool add_at(u32 level, Cell &cell, u32 mode, bool differs, bool &conflicts) {
    cell |= (Cell)(mode | (differs ? SEVERAL : 0)) << level;
    conflicts = (cell >> level & 7) == (SEVERAL | STORE);
    return cell >> level & SEVERAL;
}

// True if it may race.
INLINE bool add_in_block(u32 &cell, u32 clock, u32 mode) {
    u32 differs = cell ^ clock;
    bool conflicts = false;
    if (differs & BARRIERS || !(cell >> AMONG_WARPS & 3)) {
        cell = (cell & TOP) | clock | mode << AMONG_WARPS | mode << AMONG_LANES;
    } else if (!add_at(AMONG_WARPS, cell, mode, differs & WARP, conflicts)) {
        if (differs & SYNCS) cell = (cell & ~(CLOCK | 7 << AMONG_LANES)) | clock;
        add_at(AMONG_LANES, cell, mode, (cell ^ clock) & LANE, conflicts);
    }
    return conflicts;
}

// Gives what the cell held. A stale first look does no harm: a cell that stood for this access once still does.
INLINE u64 record_global(u64 *place, u32 how, u32 clock) {
    u32 mode = mode_of(how), block = block_number();
    for (u64 old = mode == STORE ? 0 : *place;;) {
        u64 cell = old ? old : (u64)block << BLOCK;
        bool conflicts, is_between_blocks = add_at(AMONG_BLOCKS, cell, mode, cell >> BLOCK != block, conflicts);
        if (!is_between_blocks) {
            u32 low = cell;
            conflicts = add_in_block(low, clock, mode);
            cell = cell >> 32 << 32 | low;
        }
        cell |= (how & READS ? TOP : 0) | (u64)(how >> FLOATS & 3) << CELL_FLOATS;
        u64 seen = cell == old ? old : atomicCAS(place, old, cell);
        if (seen == old) {
            if (conflicts) suspect(how >> SITE, is_between_blocks ? BETWEEN_BLOCKS : 0, cell >> BLOCK);
            return old;
        }
        old = seen;
    }
}

// In an array that is not changed.
INLINE void record_load(u8 *cell, u32 how) {
    __builtin_assume(__isGlobal(cell));
    u32 mark = 1 | (how >> FLOATS & 3) << 1, old = *cell;
    if (mark & ~old) *cell = old | mark;
}

// Addresses.

RARE void *miss(u64 address, u32 how) {
    u64 &slot = gpumem_plan.results->misses[((address >> 40) + (address >> 20) * 7) % SLOTS];
    if (slot >> 20 != address >> 20) slot = address;
    suspect(how >> SITE, REFUSED);
    return harmless(*gpumem_plan.results, how);
}

RARE void *in_global(u64 address, u32 how, u32 clock) {
    Together together;
    u32 index = (u32)(address >> 40) & gpumem_plan.last_array, bytes = bytes_of(how), mode = mode_of(how);
    while (address - gpumem_plan.arrays[index].start >= gpumem_plan.arrays[index].bytes) {
        if (!gpumem_plan.arrays[index].bytes) return miss(address, how);
        index = (index + 1) & gpumem_plan.last_array;
    }
    const Array &array = gpumem_plan.arrays[index];
    u64 offset = address - array.start;
    if (offset + bytes > array.bytes || (u32)offset & (bytes - 1) || (mode != LOAD && array.kind == CONSTANT)) {
        suspect(how >> SITE, REFUSED);
        return harmless(*gpumem_plan.results, how);
    }
    u32 cells = bytes >> array.shift;
    if (!cells || (mode != LOAD && array.kind != CHANGED)) {
        need(index, bytes | (mode != LOAD ? NEEDS_CHANGING : 0));
        return harmless(*gpumem_plan.results, how);
    }
    bool is_all_written = array.kind == CHANGED, is_any_written = false;
    if (array.kind == CHANGED) {
        u64 *cell = (u64 *)array.cells + (offset >> array.shift);
        __builtin_assume(__isGlobal(cell));
#pragma unroll 1
        do {
            bool is_written = record_global(cell++, how, clock) >> AMONG_BLOCKS & ATOMIC;
            is_all_written &= is_written, is_any_written |= is_written;
        } while (--cells);
    } else {
        u8 *cell = (u8 *)array.cells + (offset >> array.shift);
#pragma unroll 1
        do record_load(cell++, how);
        while (--cells);
    }
    bool may_be_undefined = array.undefined && how & READS && !is_all_written;
    if ((how & READ_ONLY_CACHE && is_any_written) ||
        (may_be_undefined && array.undefined[offset / 32] >> offset % 32 & ((1u << bytes) - 1))) {
        suspect(how >> SITE);
    }
    return array.data + offset;
}

// The common cases have one cell: a load from an array that is not changed, and the first access to a place being a store.
HOOK void *gpumem_global(u64 address, u32 how, u32 clock) {
    const Array &array = gpumem_plan.arrays[(u32)(address >> 40) & gpumem_plan.last_array];
    u64 offset = address - array.start;
    u32 shift = how & SIZE, mode = mode_of(how);
    if (offset < array.bytes >> shift << shift && !((u32)offset & (bytes_of(how) - 1)) && array.shift == shift) {
        if (mode == LOAD && array.kind != CHANGED && !array.undefined) {
            record_load((u8 *)array.cells + (offset >> shift), how);
            return array.data + offset;
        }
        u64 *cell = (u64 *)array.cells + (offset >> shift);
        __builtin_assume(__isGlobal(cell));
        u64 modes = (u64)STORE << AMONG_BLOCKS | STORE << AMONG_WARPS | STORE << AMONG_LANES;
        u64 first = (u64)block_number() << BLOCK | (u64)(how >> FLOATS & 3) << CELL_FLOATS | modes | clock;
        if (mode == STORE && array.kind == CHANGED && !atomicCAS(cell, 0, first)) return array.data + offset;
    }
    return in_global(address, how, clock);
}

RARE void *in_shared(u32 address, u32 how, u32 clock) {
    Together together;
    u32 index = (address >> gpumem_plan.shared_window_bits) - 1, bytes = bytes_of(how), mode = mode_of(how);
    u32 offset = address & ((1 << gpumem_plan.shared_window_bits) - 1);
    // The last of the table is always empty.
    const SharedArray array = gpumem_plan.shared[min(index, MAX_SHARED - 1)];
    u32 cells = bytes >> array.shift;
    if (offset + bytes > array.bytes || offset & (bytes - 1)) {
        suspect(how >> SITE, REFUSED);
        return harmless(own_block(), how);
    } else if (!cells) {
        need(MAX_ARRAYS + index, bytes);
        return harmless(own_block(), how);
    }
    u32 *place = (u32 *)(gpumem_shared_memory + array.cells) + (offset >> array.shift);
    bool is_suspect = false;
#pragma unroll 1
    do {
        u32 old = *(volatile u32 *)place;
        while (!(how & QUIET)) {
            u32 cell = old | (mode == LOAD ? 0 : TOP);
            bool conflicts = add_in_block(cell, clock, mode);
            u32 seen = cell == old ? old : atomicCAS(place, old, cell);
            if (seen == old) {
                is_suspect |= conflicts;
                break;
            }
            old = seen;
        }
        is_suspect |= how & READS && !(old & TOP);
    } while (place++, --cells);
    if (is_suspect) suspect(how >> SITE);
    return gpumem_shared_memory + array.data + offset;
}

// The common case has one cell, which no other thread is changing just then.
HOOK u32 gpumem_shared(u32 address, u32 how, u32 clock) {
    u32 index = (address >> gpumem_plan.shared_window_bits) - 1, shift = how & SIZE, mode = mode_of(how);
    u32 offset = address & ((1 << gpumem_plan.shared_window_bits) - 1);
    const SharedArray array = gpumem_plan.shared[min(index, MAX_SHARED - 1)];
    if (offset + bytes_of(how) <= array.bytes && !(offset & (bytes_of(how) - 1)) && array.shift == shift) {
        u32 *place = (u32 *)(gpumem_shared_memory + array.cells) + (offset >> shift);
        u32 old = *(volatile u32 *)place, cell = old | (mode == LOAD ? 0 : TOP);
        bool is_clear = (!(how & READS) || old & TOP) && (how & QUIET || !add_in_block(cell, clock, mode));
        if (is_clear && (cell == old || atomicCAS(place, old, cell) == old)) {
            return __cvta_generic_to_shared(gpumem_shared_memory + array.data + offset);
        }
    }
    return __cvta_generic_to_shared(in_shared(address, how, clock));
}

// Local addresses are real ones. `own` is the array that this one comes from, or else all of its function's.
HOOK void *gpumem_local(u64 address, u32 how, u64 own, u32 own_bytes) {
    u32 bytes = bytes_of(how);
    auto is_in = [&](u64 start, u64 len) { return address - start < len && address - start + bytes <= len; };
    bool is_inside = is_in(own, own_bytes) || (!(how & OWN_ARRAY) && is_in(own_block().depot, own_block().depot_bytes));
    bool is_atomic = how & READS && mode_of(how) != LOAD;
    if (is_inside && !is_atomic && !(address & (bytes - 1))) return (void *)address;
    suspect(how >> SITE, REFUSED);
    return harmless(*gpumem_plan.results, how);
}

RARE void *anywhere(u64 address, u32 how, u32 clock, u64 own, u32 own_bytes) {
    u64 shared = address - gpumem_plan.shared_window;
    if (shared >> 32 == 0) return in_shared(shared, how, clock);
    return __isLocal((void *)address) ? gpumem_local(address, how, own, own_bytes) : in_global(address, how, clock);
}

HOOK void *gpumem_generic(u64 address, u32 how, u32 clock, u64 own, u32 own_bytes) {
    return anywhere(address, how, clock, own, own_bytes);
}

// A block's start, its barriers and its end. Those that give something give the thread's clock.

HOOK u32 gpumem_start(u64 depot, u32 depot_bytes) {
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (thread == 0) own_block().depot = depot, own_block().depot_bytes = depot_bytes;
#pragma unroll 1
    for (u32 at = 1 + thread; at < gpumem_plan.cleared_shared_bytes / 16; at += block_threads()) {
        ((uint4 *)gpumem_shared_memory)[at] = make_uint4(0, 0, 0, 0);
    }
    __syncthreads();
    return (thread << SYNC & WARP) | (thread & LANE);
}

HOOK void gpumem_arrive(u32 barrier, u32 clock) { own_block().barrier[clock >> BARRIER & 1] = barrier; }

HOOK u32 gpumem_pass(u32 barrier, u32 clock) {
    u32 turn = clock >> BARRIER & 1;
    // Those that are left have all come to the same one.
    if (own_block().barrier[turn] != barrier) gpumem_give_up(barrier);
    if (own_block().skipped[turn] >> barrier % 32 & 1) suspect(barrier);
    return (clock + (1 << BARRIER)) & CLOCK;
}

// `skipped` has a bit for each barrier that the thread may not leave out by ending here.
HOOK void gpumem_end(u32 skipped, u32 clock, u32 has_meetings) {
    raise(own_block().skipped[clock >> BARRIER & 1], skipped);
    if (has_meetings) waits()[thread_of(clock)] = ENDED;
}

// A warp's syncs, shuffles, votes and matches. The hardware would wait for ever for a lane that never comes.

INLINE u32 lanes_of_warp(u32 clock) {
    u32 count = block_threads() - (thread_of(clock) & ~LANE);
    return count >= WARP_THREADS ? ~0u : (1u << count) - 1;
}

RARE u32 wait_for(u32 lanes, u32 site, u32 clock) {
    volatile u64 *waiting = waits() + (thread_of(clock) & ~LANE);
    u64 own = (u64)site << 32 | lanes;
    u32 present = 0;
    waiting[clock & LANE] = own;
    for (u32 left = lanes, tries = 1; left; tries++) {
        u32 lane = __ffs(left) - 1;
        u64 theirs = waiting[lane];
        if (theirs == own || theirs == ENDED) {
            present |= (u32)(theirs == own) << lane, left &= left - 1;
        } else if ((u32)theirs == lanes) {
            gpumem_give_up(site);
        } else if (tries % 256 == 0) {
            tick(site);
        }
    }
    __syncwarp(present);
    waiting[clock & LANE] = 0;
    __syncwarp(present);
    return present;
}

RARE u32 meet_some(u32 lanes, u32 site, u32 clock) {
    Together together;
    u32 active = together.lanes;
    lanes &= lanes_of_warp(clock);
    if (__all_sync(active, lanes == active)) return lanes;
    u32 alike = __match_any_sync(active, lanes);
    if (!(lanes >> (clock & LANE) & 1)) gpumem_give_up(site);
    return lanes & ~alike ? wait_for(lanes, site, clock) : lanes;
}

// Gives those of the lanes that have not ended, once they are all here.
HOOK u32 gpumem_meet(u32 lanes, u32 site, u32 clock) {
    return __activemask() == ~0u && __all_sync(~0u, lanes == ~0u) ? ~0u : meet_some(lanes, site, clock);
}

// Only a sync of the whole warp is counted.
HOOK u32 gpumem_sync_warp(u32 lanes, u32 site, u32 clock) {
    bool is_whole = gpumem_meet(lanes, site, clock) == lanes_of_warp(clock);
    return is_whole ? (clock & ~SYNCS) | ((clock + (1 << SYNC)) & SYNCS) : clock;
}

enum Shuffle : u32 { UP, DOWN, BUTTERFLY, INDEX };

// What comes from a lane that takes no part is undefined.
RARE void check_source(u32 present, u32 site, u32 clock, Shuffle mode, u32 wanted, u32 bounds) {
    int own = clock & LANE, step = wanted & 31, segment = bounds >> 8 & 31;
    int start = own & segment, limit = start | (bounds & 31 & ~segment);
    int source = mode == UP ? own - step : mode == DOWN ? own + step : mode == BUTTERFLY ? own ^ step : start | (step & ~segment);
    if ((mode == UP ? source >= limit : source <= limit) && !(present >> source & 1)) suspect(site);
}

HOOK void gpumem_shuffle(u32 lanes, u32 site, u32 clock, Shuffle mode, u32 wanted, u32 bounds) {
    u32 present = gpumem_meet(lanes, site, clock);
    if (present != ~0u) check_source(present, site, clock, mode, wanted, bounds);
}

// Afterwards: what became of each page of an array. A warp takes one page.

// A page's word has what all of its cells have, what some have from `SOME` up, and from `MASKS` up the number of its first mask.
constexpr u32 READ = 1, WRITTEN = 2, SOME = 2, PLAIN = 4, MASKS = 7;

// `READ`, `WRITTEN`, `PLAIN` if not only by atomics, and then the sizes of floats.
INLINE u32 state_of(const Array &array, u64 cell) {
    if (array.kind != CHANGED) {
        u32 mark = ((const u8 *)array.cells)[cell];
        return mark ? READ | PLAIN | mark >> 1 << 3 : 0;
    }
    u64 bits = ((const u64 *)array.cells)[cell];
    u32 modes = bits >> AMONG_BLOCKS & 3;
    return (bits & TOP ? READ : 0) | (modes & ATOMIC ? WRITTEN : 0) | (modes & LOAD ? PLAIN : 0) | (bits >> CELL_FLOATS & 3) << 3;
}

// A page that is partly read gets a mask with a bit for each byte, and one that is partly written the next.
extern "C" __global__ void gpumem_sum_up(u32 *pages, u64 (*masks)[PAGE_BYTES / 64], u32 index) {
    const Array &array = gpumem_plan.arrays[index];
    u64 page = ((u64)blockIdx.x * blockDim.x + threadIdx.x) / WARP_THREADS, first = page * PAGE_BYTES >> array.shift;
    if (page * PAGE_BYTES >= array.bytes) return;
    u32 lane = threadIdx.x % WARP_THREADS, all = READ | WRITTEN, some = 0;
    u32 cells = (min(array.bytes - page * PAGE_BYTES, (u64)PAGE_BYTES) + (1 << array.shift) - 1) >> array.shift;
#pragma unroll 8
    for (u32 cell = lane; cell < cells; cell += WARP_THREADS) {
        u32 state = state_of(array, first + cell);
        all &= state, some |= state;
    }
    for (u32 step = 1; step < WARP_THREADS; step *= 2) {
        all &= __shfl_xor_sync(~0u, all, step), some |= __shfl_xor_sync(~0u, some, step);
    }
    u32 number = 0, partly = some & (READ | WRITTEN) & ~all;
    if (partly) {
        number = __shfl_sync(~0u, lane ? 0 : atomicAdd(&gpumem_plan.results->masks, __popc(partly)), 0);
        for (u32 line = lane; line < PAGE_BYTES / 64; line += WARP_THREADS) {
            u64 read = 0, written = 0;
            for (u32 at = 0, cell = line * 64 >> array.shift; at < 64 && cell < cells; at += 1 << array.shift, cell++) {
                u32 state = state_of(array, first + cell);
                u64 bytes = ((1ull << (1 << array.shift)) - 1) << at;
                read |= state & READ ? bytes : 0, written |= state & WRITTEN ? bytes : 0;
            }
            if (partly & READ) masks[number][line] = read;
            if (partly & WRITTEN) masks[number + (partly & READ)][line] = written;
        }
    }
    if (lane == 0) pages[page] = all | some << SOME | number << MASKS;
}
