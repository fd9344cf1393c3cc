// `malloc` and `free`, for pieces of the heap that the block which allocates them frees again.
//
// The launch has an arena of slots. A piece takes some in a row, and none is used twice. The high half of an address
// names a piece's first slot, so an overrun lands in no other piece.

INLINE u64 heap_slot(u64 address) { return (address - gpumem_plan.heap.start) >> 32; }
INLINE bool is_heap(u64 address) { return heap_slot(address) < gpumem_plan.heap.bytes / HEAP_SLOT_BYTES; }
INLINE u64 heap_address(u64 slot) { return gpumem_plan.heap.start + (slot << 32) + (1u << 31); }

// `size` is as in its record.
INLINE Array heap_piece(u64 slot, u32 size) {
    Array piece = gpumem_plan.heap;
    piece.start = heap_address(slot), piece.bytes = size ? size - 1 : 0;
    piece.data += slot * HEAP_SLOT_BYTES;
    piece.shadow = (u64 *)piece.shadow + (slot * HEAP_SLOT_BYTES >> piece.shift);
    return piece;
}

// It has no bytes if there is none.
INLINE Array heap_piece_at(u64 address) {
    return heap_piece(heap_slot(address), *(volatile u32 *)&gpumem_plan.heap_records[heap_slot(address)].size);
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
    gpumem_plan.heap_records[slot] = {(u32)bytes + 1, block_number()};
    atomicAdd(&results.heap_unpaired, 1);
    return heap_address(slot);
}

// It counts as a store to the whole piece, so that any use which may come after it is a race.
RARE void release(u64 address, u32 site) {
    Together together;
    if (!address) return;
    u64 slot = heap_slot(address);
    // It may be a piece from an earlier launch.
    if (!is_heap(address) || gpumem_plan.heap_records[slot].owner != block_number()) {
        atomicAdd(&gpumem_plan.results->heap_unpaired, 1);
        return;
    }
    u32 size = address == heap_address(slot) ? atomicExch(&gpumem_plan.heap_records[slot].size, 0) : 0;
    if (!size) return suspect(site, REFUSED);
    const Array piece = heap_piece(slot, size);
    u32 how = STORE << MODE | (WRITTEN | PLAIN) << MARK | site << SITE;
#pragma unroll 1
    for (u32 cell = 0; cell << piece.shift < piece.bytes; cell++) {
        record_in_cell((u64 *)piece.shadow + cell, how, own_caller().clock);
        if (cell % 4096 == 4095) tick(site);
    }
    own_caller().freed_bytes += piece.bytes;
    atomicAdd(&gpumem_plan.results->heap_unpaired, ~0ull);
}

HOOK u64 gpumem_malloc(u64 bytes, u32 site) { return allocate(bytes, site); }
HOOK void gpumem_free(u64 address, u32 site) { release(address, site); }
