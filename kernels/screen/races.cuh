// Which accesses may race.
//
// An access has a *path*: the grid's barriers that have passed, its block, that block's barriers, its warp, that warp's
// syncs, and its lane. Two accesses are ordered if their paths first differ in a count, and run side by side if they first
// differ in a block, a warp or a lane. So a cell keeps one path, and three bits for each of those three levels: the modes
// that it has had within the level above, and whether they came from several. A count that wraps around can only raise a
// false alarm.

// A thread's *clock* is its path within the block. It never counts zero barriers, so it differs from an empty cell.
constexpr u32 LANE = 31, SYNC = 5, SYNCS = 31 << SYNC, WARP = 31 << 10, BARRIER = 15, BARRIERS = 1023 << BARRIER;
constexpr u32 CLOCK = LANE | SYNCS | WARP | BARRIERS, AMONG_LANES = 25, AMONG_WARPS = 28, SEVERAL = 4;
// A shared cell's last bit says that it has been written. A global cell goes on with a mark and the rest of the path.
constexpr u32 IS_WRITTEN = 1u << 31, AMONG_BLOCKS = CELL_MARK + 5, BLOCK = AMONG_BLOCKS + 3;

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
    if (differs & BARRIERS) {
        cell = (cell & IS_WRITTEN) | clock | mode << AMONG_WARPS | mode << AMONG_LANES;
    } else if (!add_at(AMONG_WARPS, cell, mode, differs & WARP, conflicts)) {
        if (differs & SYNCS) cell = (cell & ~(CLOCK | 7 << AMONG_LANES)) | clock;
        add_at(AMONG_LANES, cell, mode, (cell ^ clock) & LANE, conflicts);
    }
    return conflicts;
}

// Gives the mark that the cell had. A stale first look does no harm: a cell that stood for this access once still does.
INLINE u32 record_in_cell(u64 *place, u32 how, u32 clock) {
    constexpr u64 ALL_MARKS = (u64)(MARK_BITS & ~USERS) << CELL_MARK;
    u32 mode = mode_of(how), bits = gpumem_plan.block_bits;
    u64 own = (u64)(own_block().grid_barriers << bits | block_number()) << BLOCK;
    for (u64 old = mark_of(how) & READ ? *place : 0;;) {
        u64 cell = old && (old ^ own) >> BLOCK >> bits == 0 ? old : (old & ALL_MARKS) | own;
        bool conflicts;
        bool is_between_blocks = add_at(AMONG_BLOCKS, cell, how & NARROW ? STORE : mode, (cell ^ own) >> BLOCK, conflicts);
        if (!is_between_blocks) {
            u32 low = cell;
            conflicts = add_in_block(low, clock, mode);
            cell = cell >> 32 << 32 | low;
        }
        cell |= (u64)mark_of(how) << CELL_MARK & ALL_MARKS;
        u64 seen = cell == old ? old : atomicCAS(place, old, cell);
        if (seen == old) {
            u32 other_block = cell >> BLOCK & ((1 << bits) - 1);
            if (conflicts) suspect(how >> SITE, is_between_blocks ? BETWEEN_BLOCKS : 0, other_block);
            return (old & ALL_MARKS) >> CELL_MARK;
        }
        old = seen;
    }
}

// The marks of the earlier accesses that this one races with, unless something orders them. Only a cell can tell that.
INLINE u32 rivals_of(u32 how) {
    u32 mark = mark_of(how);
    return !(mark & WRITTEN) ? WRITTEN : mark & PLAIN ? READ | WRITTEN : PLAIN;
}

// Marks up to four granules at once, each of which has a one in `ones`. Gives the marks that they had.
INLINE u32 record_in_marks(u32 *place, u32 ones, u32 how) {
    u32 marks = mark_of(how) * ones, old = mode_of(how) == STORE ? 0 : *(volatile u32 *)place;
    return (marks & ~old ? atomicOr(place, marks) : old) & 0xff * ones;
}

// A library answers for the order of its own accesses. A mark cannot warn later ones of an atomic that was `NARROW`.
INLINE bool is_contested(u32 old, u32 ones, u32 how) {
    return (how & NARROW || old & rivals_of(how) * ones) && (mark_of(how) & USERS || old & USERS * ones);
}
