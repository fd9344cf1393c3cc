// Puts a program's allocations on a real GPU under gpumem's budget. The linker sends its calls here with --wrap.
#define _GNU_SOURCE
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int gpumem_reserve(int pool, size_t bytes);
void gpumem_release(int pool, size_t bytes);
void gpumem_note_failure(void);

#pragma GCC visibility push(hidden)

enum { DEVICE, MANAGED, PINNED };

// Every call's status passes through here, by way of watch.s. At exit, a global's destructor may find the runtime gone.
cudaError_t gpumem_watch(cudaError_t status) {
    if (status != cudaSuccess && status != cudaErrorNotReady && status != cudaErrorCudartUnloading) gpumem_note_failure();
    return status;
}

struct charge {
    const void *pointer;
    int pool;
    size_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *charges;

static int compare(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)((const struct charge *)a)->pointer, y = (uintptr_t)((const struct charge *)b)->pointer;
    return (x > y) - (x < y);
}

static void release(void *record) {
    struct charge *charge = record;
    gpumem_release(charge->pool, charge->bytes);
    free(charge);
}

// One that cannot be recorded stays charged.
static void keep(struct charge *charge) {
    pthread_mutex_lock(&lock);
    tsearch(charge, &charges, compare);
    pthread_mutex_unlock(&lock);
}

static struct charge *take(const void *pointer) {
    struct charge key = {pointer, 0, 0};
    pthread_mutex_lock(&lock);
    struct charge **found = tfind(&key, &charges, compare), *charge = found ? *found : NULL;
    if (charge) tdelete(charge, &charges, compare);
    pthread_mutex_unlock(&lock);
    return charge;
}

static void settle(const void *pointer, int pool, size_t bytes) {
    struct charge *charge = pointer ? malloc(sizeof *charge) : NULL;
    if (!pointer) gpumem_release(pool, bytes);
    if (!charge) return;
    *charge = (struct charge){pointer, pool, bytes};
    keep(charge);
}

cudaError_t __real_cudaMalloc(void **, size_t);

// No GPU has a pebibyte, so the runtime itself fails, and sets its last error.
static cudaError_t refuse(void) {
    void *unused;
    cudaError_t status = __real_cudaMalloc(&unused, (size_t)1 << 50);
    return gpumem_watch(status == cudaSuccess ? cudaErrorMemoryAllocation : status);
}

static size_t times(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static size_t pitched(size_t width, size_t height, size_t depth) {
    return times(times(times(width / 512 + (width % 512 != 0), 512), height), depth);
}

static size_t array(const struct cudaChannelFormatDesc *format, size_t width, size_t height, size_t depth) {
    size_t element = format ? ((size_t)format->x + format->y + format->z + format->w) / 8 : 0;
    return pitched(times(element, width), height ? height : 1, depth ? depth : 1);
}

#define ALLOCATOR(name, parameters, arguments, pool, size, result)  \
    cudaError_t __real_##name parameters;                           \
    cudaError_t __wrap_##name parameters {                          \
        size_t charged = size;                                      \
        if (!gpumem_reserve(pool, charged)) return refuse();        \
        cudaError_t status = __real_##name arguments;               \
        settle(status == cudaSuccess ? result : NULL, pool, charged); \
        return gpumem_watch(status);                                \
    }

// The charge is taken out first, since another thread may be given the address as soon as it is free.
#define DEALLOCATOR(name, parameters, arguments)                    \
    cudaError_t __real_##name parameters;                           \
    cudaError_t __wrap_##name parameters {                          \
        struct charge *charge = take(p);                            \
        cudaError_t status = __real_##name arguments;               \
        if (charge) (status == cudaSuccess ? release(charge) : keep(charge)); \
        return gpumem_watch(status);                                \
    }

// A variable is charged as the program loads, when no call is there to fail.
#define VARIABLE(name, pool)                                                                                   \
    void __real_##name(void **, void *, char *, const char *, int, size_t, int, int);                          \
    void __wrap_##name(void **module, void *host, char *device, const char *symbol, int is_extern, size_t n,   \
                       int is_constant, int is_global) {                                                       \
        if (!gpumem_reserve(pool, n)) {                                                                        \
            fprintf(stderr, "gpumem: the variable %s takes %zu bytes, which is over the budget\n", symbol, n); \
            gpumem_note_failure();                                                                             \
            _Exit(1);                                                                                          \
        }                                                                                                      \
        __real_##name(module, host, device, symbol, is_extern, n, is_constant, is_global);                     \
    }

typedef const struct cudaChannelFormatDesc *format_t;

ALLOCATOR(cudaMalloc, (void **p, size_t n), (p, n), DEVICE, n, *p)
ALLOCATOR(cudaMallocPitch, (void **p, size_t *pitch, size_t w, size_t h), (p, pitch, w, h), DEVICE, pitched(w, h, 1), *p)
ALLOCATOR(cudaMalloc3D, (struct cudaPitchedPtr *p, struct cudaExtent e), (p, e), DEVICE,
          pitched(e.width, e.height, e.depth), p->ptr)
ALLOCATOR(cudaMallocAsync, (void **p, size_t n, cudaStream_t s), (p, n, s), DEVICE, n, *p)
ALLOCATOR(cudaMallocAsync_ptsz, (void **p, size_t n, cudaStream_t s), (p, n, s), DEVICE, n, *p)
ALLOCATOR(cudaMallocFromPoolAsync, (void **p, size_t n, cudaMemPool_t m, cudaStream_t s), (p, n, m, s), DEVICE, n, *p)
ALLOCATOR(cudaMallocFromPoolAsync_ptsz, (void **p, size_t n, cudaMemPool_t m, cudaStream_t s), (p, n, m, s), DEVICE, n, *p)
ALLOCATOR(cudaMallocArray, (cudaArray_t *p, format_t f, size_t w, size_t h, unsigned flags), (p, f, w, h, flags), DEVICE,
          array(f, w, h, 1), *p)
ALLOCATOR(cudaMalloc3DArray, (cudaArray_t *p, format_t f, struct cudaExtent e, unsigned flags), (p, f, e, flags), DEVICE,
          array(f, e.width, e.height, e.depth), *p)
ALLOCATOR(cudaMallocMipmappedArray, (cudaMipmappedArray_t *p, format_t f, struct cudaExtent e, unsigned levels, unsigned flags),
          (p, f, e, levels, flags), DEVICE, times(array(f, e.width, e.height, e.depth), 2), *p)
ALLOCATOR(cudaMallocManaged, (void **p, size_t n, unsigned flags), (p, n, flags), MANAGED, n, *p)
ALLOCATOR(cudaMallocHost, (void **p, size_t n), (p, n), PINNED, n, *p)
ALLOCATOR(cudaHostAlloc, (void **p, size_t n, unsigned flags), (p, n, flags), PINNED, n, *p)
ALLOCATOR(cudaHostRegister, (void *p, size_t n, unsigned flags), (p, n, flags), PINNED, n, p)

DEALLOCATOR(cudaFree, (void *p), (p))
DEALLOCATOR(cudaFreeAsync, (void *p, cudaStream_t s), (p, s))
DEALLOCATOR(cudaFreeAsync_ptsz, (void *p, cudaStream_t s), (p, s))
DEALLOCATOR(cudaFreeArray, (cudaArray_t p), (p))
DEALLOCATOR(cudaFreeMipmappedArray, (cudaMipmappedArray_t p), (p))
DEALLOCATOR(cudaFreeHost, (void *p), (p))
DEALLOCATOR(cudaHostUnregister, (void *p), (p))

VARIABLE(__cudaRegisterVar, DEVICE)
VARIABLE(__cudaRegisterManagedVar, MANAGED)

cudaError_t __real_cudaDeviceReset(void);

cudaError_t __wrap_cudaDeviceReset(void) {
    cudaError_t status = __real_cudaDeviceReset();
    if (status == cudaSuccess) {
        pthread_mutex_lock(&lock);
        tdestroy(charges, release);
        charges = NULL;
        pthread_mutex_unlock(&lock);
    }
    return gpumem_watch(status);
}
