// The kernels that scenarios launch. They are written the way a learner would write them, one element a thread,
// and check nothing, so that a mistake has its real effect.
#include "element.cuh"

// Both mirrored in src/scenario/execute/steps.rs.
enum Op : u64 { SCALE, SCALE_AND_ADD, MULTIPLY, MULTIPLY_BY_SYMBOL, IOTA, FILL, COPY, COUNT, COUNT_ATOMICALLY };
enum Bounds : u64 { GUARDED, UNGUARDED, LOOP };

__device__ const void* multiplier;

// A scenario's `*a+4`: the kernel itself loads the pointer, so it may be stored where the host cannot read.
__device__ inline u64 follow(u64 address, u64 load, u64 offset) {
    return (load ? *reinterpret_cast<const volatile u64*>(address) : address) + offset;
}

template <class T> __device__ inline void add_one_atomically(T* counter) {
    if constexpr (sizeof(T) >= 4) atomicAdd(counter, T(1));
}

// Volatile, or a thread that loops would keep the counter in a register.
template <class T> __device__ inline void add_one(T* counter) {
    if constexpr (sizeof(T) >= 4) *static_cast<volatile T*>(counter) += T(1);
}

// `second` is the other array's address or, for FILL, the value, which may itself be a pointer.
template <class T> __device__ inline void run(Op op, T* a, u64 second, T x, T y, u64 len, Bounds bounds) {
    const T* c = op == MULTIPLY_BY_SYMBOL ? static_cast<const T*>(multiplier) : reinterpret_cast<const T*>(second);
#pragma unroll 1
    for (u64 i = thread_index(); i < len || bounds == UNGUARDED; i += thread_count()) {
        switch (op) {
            case SCALE: a[i] = times(a[i], x); break;
            case SCALE_AND_ADD: a[i] = plus(times(a[i], x), y); break;
            case MULTIPLY:
            case MULTIPLY_BY_SYMBOL: a[i] = times(a[i], c[i]); break;
            case IOTA: a[i] = plus(x, times(from_index<T>(i), y)); break;
            case FILL: a[i] = bit_cast<T>(second); break;
            case COPY: a[i] = c[i]; break;
            case COUNT: add_one(a); break;
            case COUNT_ATOMICALLY: add_one_atomically(a); break;
        }
        if (bounds != LOOP) break;
    }
}

#define RUN(T)                                                                                                   \
    extern "C" __global__ void run_##T(Op op, u64 a, u64 a_load, u64 a_offset, u64 c, u64 c_load, u64 c_offset,  \
                                       u64 x, u64 y, u64 len, Bounds bounds) {                                   \
        run(op, reinterpret_cast<T*>(follow(a, a_load, a_offset)), follow(c, c_load, c_offset), bit_cast<T>(x),  \
            bit_cast<T>(y), len, bounds);                                                                        \
    }
FOR_EACH_ARITHMETIC(RUN)

// Only the first block waits, so the time is the same whatever the grid.
extern "C" __global__ void delay(u64 milliseconds) {
    if (blockIdx.x > 0) return;
    for (u64 start = nanoseconds(); nanoseconds() - start < milliseconds * 1000000;) {}
}
