// One pass over memory that checks one pattern and writes the next. It serves the memory test, and verifies the data of
// the other suites.
#include "element.cuh"

// All mirrored in src/bench/region.rs.
enum Kind : u64 { NONE, CONSTANT, ADDRESS, RANDOM };
constexpr u64 MOST_LOGGED = 16;
struct Log { u64 count; struct { u64 index, wrong_bits; } entries[MOST_LOGGED]; };

__device__ inline u64 word(Kind kind, u64 seed, const u64* words, u64 index) {
    if (kind == CONSTANT) return seed;
    if (kind == ADDRESS) return u64(words + index) ^ seed;
    u64 x = (seed + index) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 32) * 0xd6e8feb86659fd93;
}

__device__ inline void compare(u64 seen, u64 expected, u64 index, Log* log) {
    if (seen == expected) return;
    u64 slot = atomicAdd(&log->count, 1);
    if (slot < MOST_LOGGED) log->entries[slot] = {index, seen ^ expected};
}

// Blocks start in order, so `descending` reverses the sweep as a whole, though not word by word.
extern "C" __global__ void sweep(u64* words, u64 pairs, Kind check, u64 check_seed, Kind write, u64 write_seed,
                                 u64 descending, Log* log) {
    if (thread_index() >= pairs) return;
    u64 i = 2 * (descending ? pairs - 1 - thread_index() : thread_index());
    ulonglong2* pair = reinterpret_cast<ulonglong2*>(words + i);
    if (check != NONE) {
        ulonglong2 seen = *pair;
        compare(seen.x, word(check, check_seed, words, i), i, log);
        compare(seen.y, word(check, check_seed, words, i + 1), i + 1, log);
    }
    if (write != NONE) *pair = {word(write, write_seed, words, i), word(write, write_seed, words, i + 1)};
}
