// Shows gpumem the memory that a program maps for itself, where it may keep the only pointer to an allocation.
#include <sys/mman.h>

extern "C" {
void gpumem_mapping_changed(const void *start, size_t bytes, bool is_writable);

#define MAPS(name)                                                                                      \
    REAL(void *, name, void *, size_t, int, int, int, off_t);                                           \
    void *__wrap_##name(void *wish, size_t bytes, int protection, int flags, int file, off_t offset) {  \
        void *start = __real_##name(wish, bytes, protection, flags, file, offset);                      \
        bool is_writable = protection & PROT_WRITE && flags & MAP_ANONYMOUS;                            \
        if (start != MAP_FAILED) gpumem_mapping_changed(start, bytes, is_writable);                     \
        return start;                                                                                   \
    }
MAPS(mmap)
MAPS(mmap64)

REAL(int, munmap, void *, size_t);
int __wrap_munmap(void *start, size_t bytes) {
    gpumem_mapping_changed(start, bytes, false);
    return __real_munmap(start, bytes);
}

REAL(int, mprotect, void *, size_t, int);
int __wrap_mprotect(void *start, size_t bytes, int protection) {
    if (!(protection & PROT_READ)) gpumem_mapping_changed(start, bytes, false);
    return __real_mprotect(start, bytes, protection);
}
}
