// Shows gpumem how OpenMP's threads wait for each other, which libgomp does unseen. It follows threads.cpp.

extern "C" {
void gpumem_thread_is_followed();

// Every thread of a team comes after the start of its region, and the region's end comes after them all.
struct Region {
    void (*body)(void *);
    void *data;
    char start, end, barrier;
};

static __thread Region *region;

static void run_region(void *given) {
    Region *outer = region, *own = region = (Region *)given;
    gpumem_thread_is_followed();
    gpumem_acquire(&own->start);
    own->body(own->data);
    gpumem_release_to(&own->end);
    region = outer;
}

// None takes more than six further arguments.
#define PARALLEL(name)                                                                               \
    REAL(long, name, void (*)(void *), void *, long, long, long, long, long, long);                  \
    long __wrap_##name(void (*body)(void *), void *data, long a, long b, long c, long d, long e, long f) { \
        Region own{body, data};                                                                      \
        Spawn spawn;                                                                                 \
        gpumem_release_to(&own.start);                                                               \
        long result = __real_##name(run_region, &own, a, b, c, d, e, f);                             \
        gpumem_acquire(&own.end);                                                                    \
        return result;                                                                               \
    }

PARALLEL(GOMP_parallel)
PARALLEL(GOMP_parallel_sections)
PARALLEL(GOMP_parallel_loop_static)
PARALLEL(GOMP_parallel_loop_dynamic)
PARALLEL(GOMP_parallel_loop_guided)
PARALLEL(GOMP_parallel_loop_runtime)
PARALLEL(GOMP_parallel_loop_nonmonotonic_dynamic)
PARALLEL(GOMP_parallel_loop_nonmonotonic_guided)
PARALLEL(GOMP_parallel_loop_nonmonotonic_runtime)
PARALLEL(GOMP_parallel_loop_maybe_nonmonotonic_runtime)

static char outside_regions;

static void *barrier() { return region ? &region->barrier : &outside_regions; }

#define BARRIER(name) BLOCKS(name, gpumem_release_to(barrier()), gpumem_acquire(barrier()))

BARRIER(GOMP_barrier)
BARRIER(GOMP_barrier_cancel)
BARRIER(GOMP_loop_end)
BARRIER(GOMP_loop_end_cancel)
BARRIER(GOMP_sections_end)
BARRIER(GOMP_sections_end_cancel)
BARRIER(GOMP_single_copy_start)
BARRIER(GOMP_single_copy_end)

// `object` stands for the lock.
#define LOCK(take, give, object) BLOCKS(take, , gpumem_acquire(object)) CHECKED(give, gpumem_release_to(object))

static char critical, atomic, ordered;

LOCK(GOMP_critical_start, GOMP_critical_end, &critical)
LOCK(GOMP_critical_name_start, GOMP_critical_name_end, a)
LOCK(GOMP_atomic_start, GOMP_atomic_end, &atomic)
LOCK(GOMP_ordered_start, GOMP_ordered_end, &ordered)
LOCK(omp_set_lock, omp_unset_lock, a)
LOCK(omp_set_nest_lock, omp_unset_nest_lock, a)
NOTED(omp_test_lock, if (int(result)) gpumem_acquire(a))
NOTED(omp_test_nest_lock, if (int(result)) gpumem_acquire(a))

// Which thread runs a task, and when, is libgomp's secret. From the first one on, the team's order is not checked.
void gpumem_order_is_hidden();

#define TASKS(name)                                                                                          \
    REAL(void, name, long, long, long, long, long, long, long, long, long, long, long);                      \
    void __wrap_##name(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k) { \
        gpumem_order_is_hidden();                                                                            \
        __real_##name(a, b, c, d, e, f, g, h, i, j, k);                                                      \
    }

TASKS(GOMP_task)
TASKS(GOMP_taskloop)
TASKS(GOMP_taskloop_ull)
}
