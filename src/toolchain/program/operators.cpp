// Sends every new and delete of a checked program to gpumem. Each is weak, so that a program may define its own.
#include <dlfcn.h>

#include <new>

using std::align_val_t;
using std::nothrow_t;
using std::size_t;

extern "C" void *gpumem_new(size_t bytes, size_t alignment);
extern "C" void gpumem_delete(void *block);

#define WEAK __attribute__((weak))

extern "C" [[noreturn]] WEAK void out_of_memory() asm("_ZSt17__throw_bad_allocv");

#define NEW(name)                                                                                   \
    WEAK void *operator name(size_t bytes) {                                                        \
        if (void *block = gpumem_new(bytes, 0)) return block;                                       \
        out_of_memory();                                                                            \
    }                                                                                               \
    WEAK void *operator name(size_t bytes, align_val_t alignment) {                                 \
        if (void *block = gpumem_new(bytes, size_t(alignment))) return block;                       \
        out_of_memory();                                                                            \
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

// A library that is not checked may free a block that checked code gave it. Only an executable can see that.
#ifdef GPUMEM_EXECUTABLE
extern "C" bool gpumem_is_block(void *block);
extern "C" void *gpumem_reallocate(void *block, size_t bytes);

extern "C" WEAK void free(void *block) noexcept {
    static void (*next)(void *);
    static __thread bool is_looking;
    if (gpumem_is_block(block)) return gpumem_delete(block);
    // dlsym may free its own last message, which is then lost.
    if (!next && !is_looking) {
        is_looking = true;
        next = (void (*)(void *))dlsym(RTLD_NEXT, "free");
        is_looking = false;
    }
    if (next) next(block);
}

extern "C" WEAK void *realloc(void *block, size_t bytes) noexcept {
    static void *(*next)(void *, size_t);
    if (gpumem_is_block(block)) return gpumem_reallocate(block, bytes);
    if (!next) next = (void *(*)(void *, size_t))dlsym(RTLD_NEXT, "realloc");
    return next(block, bytes);
}
#endif
