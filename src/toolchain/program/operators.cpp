// Sends every new and delete of a checked program to gpumem. Each is weak, so that a program may define its own.
#include <new>

using std::align_val_t;
using std::nothrow_t;
using std::size_t;

extern "C" void *gpumem_new(size_t bytes, size_t alignment);
extern "C" void gpumem_delete(void *block);

#define WEAK __attribute__((weak))

#define NEW(name)                                                                                   \
    WEAK void *operator name(size_t bytes) {                                                        \
        if (void *block = gpumem_new(bytes, 0)) return block;                                       \
        throw std::bad_alloc();                                                                     \
    }                                                                                               \
    WEAK void *operator name(size_t bytes, align_val_t alignment) {                                 \
        if (void *block = gpumem_new(bytes, size_t(alignment))) return block;                       \
        throw std::bad_alloc();                                                                     \
    }                                                                                               \
    WEAK void *operator name(size_t bytes, const nothrow_t &) noexcept { return gpumem_new(bytes, 0); } \
    WEAK void *operator name(size_t bytes, align_val_t alignment, const nothrow_t &) noexcept {     \
        return gpumem_new(bytes, size_t(alignment));                                                \
    }

// The sized forms call the plain ones, as the standard's do: a program may replace only those.
#define DELETE(name)                                                                                \
    WEAK void operator name(void *block) noexcept { gpumem_delete(block); }                         \
    WEAK void operator name(void *block, align_val_t) noexcept { gpumem_delete(block); }            \
    WEAK void operator name(void *block, const nothrow_t &) noexcept { gpumem_delete(block); }      \
    WEAK void operator name(void *block, align_val_t, const nothrow_t &) noexcept { gpumem_delete(block); } \
    WEAK void operator name(void *block, size_t) noexcept { operator name(block); }                 \
    WEAK void operator name(void *block, size_t, align_val_t alignment) noexcept { operator name(block, alignment); }

NEW(new)
NEW(new[])
DELETE(delete)
DELETE(delete[])
