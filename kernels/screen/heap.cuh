// `malloc` and `free`, for blocks that end before their launch does.
//
// The launch has an arena of slots. A block takes some in a row, and none is used twice. The high half of an address
// names a block's first slot, so an overrun lands in no other block.

INLINE u64 heap_slot(u64 address) { return (address - gpumem_plan.heap.start) >> 32; }
INLINE bool is_heap(u64 address) { return heap_slot(address) < gpumem_plan.heap.bytes / HEAP_SLOT_BYTES; }
INLINE u64 heap_address(u64 slot) { return gpumem_plan.heap.start + (slot << 32) + (1u << 31); }

// `size` is what the plan's `heap_sizes` has for it.
INLINE Array heap_block(u64 slot, u32 size) {
    Array block = gpumem_plan.heap;
    block.start = heap_address(slot), block.bytes = size ? size - 1 : 0;
    block.data += slot * HEAP_SLOT_BYTES;
    block.shadow = (u64 *)block.shadow + (slot * HEAP_SLOT_BYTES >> block.shift);
    return block;
}

// It has no bytes if there is none.
INLINE Array heap_block_at(u64 address) {
    return heap_block(heap_slot(address), ((volatile u32 *)gpumem_plan.heap_sizes)[heap_slot(address)]);
}

// Only the emulator gives null. The threads of a block may run in any order there, so room is only taken to be used
// again by the thread that freed it.
RARE u64 allocate(u64 bytes, u32 site) {
    Together together;
    Results &results = *gpumem_plan.results;
    u32 &freed = own_caller().freed_bytes, room = gpumem_plan.heap_room;
    u64 lacking = bytes - min(bytes, (u64)freed);
    if (lacking >= room || atomicAdd(&own_block().heap_bytes, lacking) + lacking >= room) gpumem_give_up(site);
    freed -= bytes - lacking;
    u64 slots = max(1ull, (bytes + HEAP_SLOT_BYTES - 1) / HEAP_SLOT_BYTES), slot = atomicAdd(&results.heap_slots, slots);
    if ((slot + slots) * HEAP_SLOT_BYTES > gpumem_plan.heap.bytes) {
        raise(results.flags, NEEDS_MORE);
        asm volatile("exit;");
    }
    gpumem_plan.heap_sizes[slot] = bytes + 1;
    atomicAdd(&results.heap_blocks, 1);
    return heap_address(slot);
}

// It counts as a store to the whole block, so that any use which may come after it is a race.
RARE void release(u64 address, u32 site) {
    Together together;
    if (!address) return;
    u64 slot = heap_slot(address);
    u32 size = is_heap(address) && address == heap_address(slot) ? atomicExch(gpumem_plan.heap_sizes + slot, 0) : 0;
    if (!size) gpumem_give_up(site);
    const Array block = heap_block(slot, size);
    u32 how = STORE << MODE | (WRITTEN | PLAIN) << MARK | site << SITE;
#pragma unroll 1
    for (u32 cell = 0; cell << block.shift < block.bytes; cell++) {
        record_in_cell((u64 *)block.shadow + cell, how, own_caller().clock);
    }
    own_caller().freed_bytes += block.bytes;
    atomicAdd(&gpumem_plan.results->heap_blocks, ~0ull);
}

HOOK u64 gpumem_malloc(u64 bytes, u32 site) { return allocate(bytes, site); }
HOOK void gpumem_free(u64 address, u32 site) { release(address, site); }
