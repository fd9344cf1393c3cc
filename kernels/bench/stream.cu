// McCalpin's STREAM kernels and a dot product, over doubles, two to a thread. Lengths count pairs.
#include "prefetch.cuh"

__device__ inline double2 scaled(double2 x, f64 s) { return {x.x * s, x.y * s}; }
__device__ inline double2 added(double2 x, double2 y) { return {x.x + y.x, x.y + y.y}; }

#define STREAM(name, statement)                                                                     \
    extern "C" __global__ void name(double2* __restrict__ a, double2* __restrict__ b,               \
                                    double2* __restrict__ c, u64 pairs, f64 s, u64 ahead) {         \
        u64 i = thread_index();                                                                     \
        if (i < pairs) { statement; }                                                               \
    }
STREAM(stream_copy, prefetch(a, pairs, ahead); c[i] = a[i])
STREAM(stream_mul, prefetch(c, pairs, ahead); b[i] = scaled(c[i], s))
// These gain nothing from a prefetch.
STREAM(stream_add, c[i] = added(a[i], b[i]))
STREAM(stream_triad, a[i] = added(b[i], scaled(c[i], s)))

// Each block leaves its sum for the host to add up.
extern "C" __global__ void __launch_bounds__(512, 4)
    stream_dot(const double2* __restrict__ a, const double2* __restrict__ b, f64* sums, u64 pairs) {
    f64 sum = 0;
    u64 i = thread_index(), stride = thread_count();
#pragma unroll 1
    for (; i + stride < pairs; i += 2 * stride) {
        double2 x = a[i], y = b[i], z = a[i + stride], w = b[i + stride];
        sum += x.x * y.x + x.y * y.y + z.x * w.x + z.y * w.y;
    }
    if (i < pairs) sum += a[i].x * b[i].x + a[i].y * b[i].y;

    __shared__ f64 warps[32];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int warp = 1; warp < blockDim.x / 32; ++warp) sum += warps[warp];
    sums[blockIdx.x] = sum;
}
