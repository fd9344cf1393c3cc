// Shows gpumem how a checked program's threads wait for each other. It follows stdio.cpp, whose macros it uses.
// A thread releases to an object before it lets another go on, and that one acquires from the object once it has.

extern "C" {
void gpumem_spawning();
void gpumem_spawned(const void *thread);
void gpumem_thread_exits();

// The child of a vfork would run the checks of its exit in its parent's memory.
int fork() noexcept;
int __wrap_vfork() { return fork(); }

// Threads, each of which releases to its own pthread_t as it ends

struct Spawn {
    char *thread = nullptr;
    Spawn() { gpumem_spawning(); }
    ~Spawn() { gpumem_spawned(thread); }
};

// The new thread's pthread_t is where the first argument points.
#define SPAWNS(name)                                           \
    REAL(long, name, char **, char *, char *, char *);         \
    long __wrap_##name(char **a, char *b, char *c, char *d) {  \
        Spawn spawn;                                           \
        long result = __real_##name(a, b, c, d);               \
        spawn.thread = *a;                                     \
        return result;                                         \
    }

SPAWNS(pthread_create)
SPAWNS(_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE)

REAL(void, _ZNSt6thread4joinEv, char **);
void __wrap__ZNSt6thread4joinEv(char **self) {
    char *thread = *self;
    __real__ZNSt6thread4joinEv(self);
    gpumem_acquire(thread);
}

CHECKED(pthread_exit, gpumem_thread_exits())

#define ACQUIRES(name) BLOCKS(name, , if (int(result) == 0) gpumem_acquire(a))
#define RELEASES(name) CHECKED(name, gpumem_release_to(a))

ACQUIRES(pthread_join)
ACQUIRES(pthread_tryjoin_np)
ACQUIRES(pthread_timedjoin_np)

// Locks and semaphores

ACQUIRES(pthread_mutex_lock)
ACQUIRES(pthread_mutex_trylock)
ACQUIRES(pthread_mutex_timedlock)
ACQUIRES(pthread_mutex_clocklock)
RELEASES(pthread_mutex_unlock)
ACQUIRES(pthread_rwlock_rdlock)
ACQUIRES(pthread_rwlock_tryrdlock)
ACQUIRES(pthread_rwlock_timedrdlock)
ACQUIRES(pthread_rwlock_clockrdlock)
ACQUIRES(pthread_rwlock_wrlock)
ACQUIRES(pthread_rwlock_trywrlock)
ACQUIRES(pthread_rwlock_timedwrlock)
ACQUIRES(pthread_rwlock_clockwrlock)
RELEASES(pthread_rwlock_unlock)
ACQUIRES(pthread_spin_lock)
ACQUIRES(pthread_spin_trylock)
RELEASES(pthread_spin_unlock)
ACQUIRES(sem_wait)
ACQUIRES(sem_trywait)
ACQUIRES(sem_timedwait)
ACQUIRES(sem_clockwait)
RELEASES(sem_post)

// A std::future waits here, and acquires through an atomic afterwards.
#define FUTEX(name)                                                            \
    REAL(bool, name, long, long, long, long, long, long);                      \
    bool __wrap_##name(long a, long b, long c, long d, long e, long f) {       \
        gpumem_waiting(true);                                                  \
        bool result = __real_##name(a, b, c, d, e, f);                         \
        gpumem_waiting(false);                                                 \
        return result;                                                         \
    }

FUTEX(_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait_untilEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE)

// Waits, which let go of `object` and take it again

#define WAITS(name, object) BLOCKS(name, gpumem_release_to(object), gpumem_acquire(object); gpumem_acquire(a))

WAITS(pthread_cond_wait, b)
WAITS(pthread_cond_timedwait, b)
WAITS(pthread_cond_clockwait, b)
// A std::unique_lock starts with a pointer to its mutex.
WAITS(_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE, *(char **)b)
WAITS(pthread_barrier_wait, a)
RELEASES(pthread_cond_signal)
RELEASES(pthread_cond_broadcast)
RELEASES(_ZNSt18condition_variable10notify_oneEv)
RELEASES(_ZNSt18condition_variable10notify_allEv)

// What is done once, by whichever thread comes first

NOTED(__cxa_guard_acquire, gpumem_acquire(a))
RELEASES(__cxa_guard_release)

static __thread struct Once { void *flag; void (*function)(); } once;

static void run_once() {
    Once own = once;
    own.function();
    gpumem_release_to(own.flag);
}

REAL(int, pthread_once, void *, void (*)());
int __wrap_pthread_once(void *flag, void (*function)()) {
    once = {flag, function};
    int result = __real_pthread_once(flag, run_once);
    gpumem_acquire(flag);
    return result;
}
}
